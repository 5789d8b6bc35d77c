"""How much of the injected dose was left at the time that a PET's values stand for."""

import math
from datetime import datetime, timedelta

from mmef.dicom.series import Frame, Series
from mmef.dicom.times import acquired, moment
from mmef.errors import InputError
from mmef.records import require

MAX_HALF_LIVES = 6
"""Nobody is scanned later than this, which is 11 hours for ¹⁸F."""
_DAY = 24 * 3600
_HALF_LIVES = {
    ("77004003", "C-111A1"): 6586.2,  # ¹⁸F
    ("35337001", "C-131A3"): 4062.6,  # ⁶⁸Ga
    ("40565003", "C-105A1"): 1221.8,  # ¹¹C
    ("21576001", "C-107A1"): 597.9,  # ¹³N
    ("129504001", "C-B1038"): 122.24,  # ¹⁵O
    ("79197006", "C-159A2"): 75.45,  # ⁸²Rb
    ("3932008", "C-127A2"): 45724.0,  # ⁶⁴Cu
    ("63360001", "C-168A4"): 282276.0,  # ⁸⁹Zr
    ("40937006", "C-114A5"): 360806.0,  # ¹²⁴I
    ("53315004", "C-128A2"): 23410080.0,  # ⁶⁸Ge
}
"""Seconds, by the nuclide's present and former SNOMED codes."""


def doses_left(series: Series) -> list[float]:
    """In Bq, for each frame."""
    first = series.first
    dose = first.number("RadionuclideTotalDose")
    require(dose > 0, "The injected dose is missing. Fill in RadionuclideTotalDose (0018,1074).")
    dose *= 1e6 if dose < 1e4 else 1  # Some store MBq.

    correction = first.text("DecayCorrection")
    if correction == "ADMIN":
        return [dose] * len(series.frames)
    require(
        correction in ("START", "NONE"),
        f"Its DecayCorrection (0054,1102) is {correction or 'missing'}. Export it again.",
    )
    if correction == "START":
        times = [_start(series)] * len(series.frames)
    else:
        times = [_measured(frame) for frame in series.frames]
    return [dose * 0.5 ** (_since_injection(first, time) / _half_life(first)) for time in times]


def _start(series: Series) -> datetime:
    """The time that the scanner corrected to."""
    first = series.first
    for tag in ("DecayCorrectionDateTime", "GEScanDateTime"):
        if stated := moment(first, tag):
            return stated
    started = moment(first, "SeriesTime", "SeriesDate")
    timed = [(time, frame) for frame in series.frames if (time := acquired(frame))]
    if started and all(started <= time + timedelta(seconds=1) for time, _ in timed):
        return started

    # Post-processing has overwritten the series' time. Its first bed may have been cropped away.
    require(timed, "The time of the scan is missing. Fill in SeriesTime (0008,0031).")
    time, frame = min(timed, key=lambda each: (each[0], each[1].number("FrameReferenceTime")))
    if not (frame.numbers("FrameReferenceTime") and frame.number("ActualFrameDuration") > 0):
        return time
    offset, delay = frame.number("FrameReferenceTime") / 1000, _mean_delay(frame)
    # GE counts the offset to the frame's start and not to its middle. The decay factor tells.
    decayed = math.log2(max(frame.number("DecayFactor"), 1)) * _half_life(frame)
    to_start = abs(decayed - offset - delay) < delay / 4
    return time + timedelta(seconds=(0 if to_start else delay) - offset)


def _measured(frame: Frame) -> datetime:
    time = acquired(frame)
    if not time or frame.number("ActualFrameDuration") <= 0:
        raise InputError(
            "It is not corrected for decay, and lacks AcquisitionTime or ActualFrameDuration. "
            "Export it with decay correction."
        )
    return time + timedelta(seconds=_mean_delay(frame))


def _mean_delay(frame: Frame) -> float:
    """Seconds into a frame at which the activity equals its mean over the frame."""
    rate = math.log(2) / _half_life(frame)
    decay = rate * frame.number("ActualFrameDuration") / 1000
    return math.log(decay / -math.expm1(-decay)) / rate


def _since_injection(frame: Frame, time: datetime) -> float:
    longest = MAX_HALF_LIVES * _half_life(frame)
    dated = moment(frame, "RadiopharmaceuticalStartDateTime")
    if dated and 0 <= (seconds := (time - dated).total_seconds()) <= longest:
        return seconds

    # Anonymisers shift some dates and not others, so the time of day is trusted more.
    injected = moment(frame, "RadiopharmaceuticalStartTime", "SeriesDate") or dated
    if not injected or longest > _DAY:
        raise InputError(
            "The time of the injection is missing, or its date is needed and unusable. "
            "Fill in RadiopharmaceuticalStartDateTime (0018,1078)."
        )
    seconds = (time - injected).total_seconds() % _DAY  # The injection can be before midnight.
    require(
        seconds <= longest,
        f"The injection at {injected:%H:%M} does not fit the scan at {time:%H:%M}. "
        "Correct RadiopharmaceuticalStartTime (0018,1072).",
    )
    return seconds


def _half_life(frame: Frame) -> float:
    code = frame.text("RadionuclideCode")
    known = next((seconds for codes, seconds in _HALF_LIVES.items() if code in codes), 0)
    seconds = frame.number("RadionuclideHalfLife") or known
    require(seconds > 0, "The half-life is missing. Fill in RadionuclideHalfLife (0018,1075).")
    return seconds
