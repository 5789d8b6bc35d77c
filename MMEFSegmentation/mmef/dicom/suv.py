"""PET values -> body-weight SUV, by the rules of the IBSI manual for SUV computation."""

import math
import statistics

from mmef.dicom.decay import doses_left
from mmef.dicom.series import Frame, Series
from mmef.errors import InputError
from mmef.records import require

_UNITS = ("BQML", "GML", "CM2ML", "CNTS", "CPS")
_CORRECTIONS = ("ATTN", "NORM", "DTIM", "SCAT", "RAN")
"""Without all of them, counts are not proportional to activity."""


def suv_factors(series: Series) -> list[float]:
    """For each frame, what turns its rescaled values into SUVbw."""
    try:
        reason = why_not_quantitative(series)
        require(not reason, f"{reason} Give the attenuation-corrected PET of the study.")
        require(
            not any(frame.number("RescaleIntercept") for frame in series.frames),
            "Its RescaleIntercept is not 0, as a PET's must be. Export it again from the scanner.",
        )
        return _factors(series)
    except InputError as error:
        raise InputError(f"{series} cannot be converted to SUV. {error}") from error


def why_not_quantitative(series: Series) -> str:
    """Empty for a PET whose values stand for activity."""
    units = {frame.text("Units") for frame in series.frames}
    corrections = series.first.words("CorrectedImage")
    if len(units) > 1 or not units <= set(_UNITS):
        return f"Its Units are {' and '.join(sorted(each or 'missing' for each in units))}."
    if series.first.text("AttenuationCorrected") == "NO" or (
        corrections and "ATTN" not in corrections
    ):
        return "It is not corrected for attenuation."
    return ""


def _factors(series: Series) -> list[float]:
    frames, units = series.frames, series.first.text("Units")
    if units in ("GML", "CM2ML"):
        return [_from_other_suv(frame) for frame in frames]
    direct = [frame.number("PhilipsSUVScaleFactor") for frame in frames]
    if units == "CNTS" and min(direct) > 0:
        return direct
    return [
        _to_becquerels(frame) * 1000 * _weight(frame) / dose
        for frame, dose in zip(frames, doses_left(series), strict=True)
    ]


def _to_becquerels(frame: Frame) -> float:
    """Per millilitre."""
    units = frame.text("Units")
    if units == "BQML":
        return 1.0
    if units == "CNTS" and (factor := frame.number("PhilipsActivityScaleFactor")) > 0:
        return factor

    corrections = frame.words("CorrectedImage")
    calibration = 1.0 if "DCAL" in corrections else frame.number("DoseCalibrationFactor")
    seconds = frame.number("ActualFrameDuration") / 1000 if units == "CNTS" else 1.0
    voxel_ml = math.prod(frame.numbers("PixelSpacing")) * frame.number("SliceThickness") / 1000
    require(
        min(calibration, seconds, voxel_ml) > 0 and corrections.issuperset(_CORRECTIONS),
        f"Its Units are {units}, with no scale factor and without full calibration and "
        "corrections. Export it in Bq/ml.",
    )
    return calibration / seconds / voxel_ml


def _from_other_suv(frame: Frame) -> float:
    by_area = frame.text("Units") == "CM2ML"
    kind = frame.text("SUVType") or ("BSA" if by_area else "BW")
    require(
        kind in (("BSA",) if by_area else ("BW", "LBM", "LBMJAMES128", "LBMJANMA", "IBW")),
        f"Its SUVType {kind} does not go with its Units. Export it in Bq/ml.",
    )
    if kind == "BW":
        return 1.0
    weight, height = _weight(frame), 100 * frame.number("PatientSize")
    require(
        30 < height < 280,
        f"Its SUVType {kind} needs the height in metres. Fill in PatientSize (0010,1020).",
    )
    if by_area:  # Du Bois's formula, in cm², against the weight in grams.
        return 1000 * weight / (71.84 * height**0.725 * weight**0.425)

    sex = frame.text("PatientSex")
    require(sex in ("M", "F", "O"), f"Its SUVType is {kind}. Fill in PatientSex (0010,0040).")
    # There is no formula for "other", so the manual takes the mean of the two.
    mass = statistics.mean(_mass(kind, s == "M", weight, height) for s in sex.replace("O", "MF"))
    require(mass > 0, f"Its weight and height give no {kind}. Check both, or export it in Bq/ml.")
    return weight / mass


def _mass(kind: str, male: bool, weight: float, height: float) -> float:
    """Lean or ideal body mass in kilograms, from kilograms and centimetres."""
    if kind == "IBW":
        return 48 + 1.06 * (height - 152) if male else 45.5 + 0.91 * (height - 152)
    if kind == "LBMJANMA":
        index = weight / (height / 100) ** 2
        return 9270 * weight / (6680 + 216 * index if male else 8780 + 244 * index)
    linear, square = (1.10, 120 if kind == "LBM" else 128) if male else (1.07, 148)
    return linear * weight - square * (weight / height) ** 2


def _weight(frame: Frame) -> float:
    """In kilograms, though it is sometimes entered in grams."""
    weight = frame.number("PatientWeight")
    require(weight > 0, "The patient's weight is missing. Fill in PatientWeight (0010,1030).")
    return weight / 1000 if weight > 1000 else weight
