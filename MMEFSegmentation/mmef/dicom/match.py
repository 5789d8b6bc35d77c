"""Which series of a study is which of a model's modalities. Doubt is named, never settled."""

import logging
import re
from collections.abc import Sequence

from mmef.dicom.find import CHOOSE
from mmef.dicom.series import Series, listed
from mmef.dicom.suv import why_not_quantitative
from mmef.model.card import Card, Modality
from mmef.model.series import match_series
from mmef.records import require

_UNCORRECTED = re.compile(r"(?<![a-z])(nac|non?[ _-]?ac|uncorrected)(?![a-z])", re.IGNORECASE)
_BEFORE_CONTRAST = re.compile(r"(?<![a-z])(pre|nati[vf]e?)(?![a-z])", re.IGNORECASE)
_NO_AGENT = {"", "NO", "NONE", "N", "0"}
_AFTER_CONTRAST = "post contrast ce gd"
"""Words by which a card may know a series with a contrast agent."""


def match_study(card: Card, study: Sequence[Series]) -> dict[str, Series]:
    """A modality that the study lacks is left out."""
    found = {}
    for modality in card.modalities:
        if fitting := _fitting(card, modality, study):
            found[modality.name] = _only(modality, fitting)
    require(
        found,
        f"None of {listed(study)} is recognised as {' or '.join(card.modality_names)}. "
        f"Give each modality its own series. {CHOOSE}",
    )
    missing = [name for name in card.modality_names if name not in found]
    if missing and (unused := [series for series in study if series not in found.values()]):
        logging.getLogger(__name__).warning(
            "No series was recognised as %s. Left unused: %s.",
            *(" or ".join(missing), ", ".join(series.title for series in unused)),
        )
    return found


def pick_series(card: Card, modality: Modality, study: Sequence[Series]) -> Series:
    """A lone series is taken at the user's word, whatever its description."""
    if len(study) == 1:
        check_kind(modality, study[0].modality, repr(study[0]))
        return study[0]
    fitting = _fitting(card, modality, study)
    require(fitting, f"None of {listed(study)} is recognised as {modality.name}. {CHOOSE}")
    return _only(modality, fitting)


def check_kind(modality: Modality, kind: str, subject: str) -> None:
    """`kind` is DICOM's Modality. OT, for "other", is what converters write."""
    require(
        kind == _kind(modality) or kind in ("", "OT") or _is_unitless(modality, kind),
        f"{subject} cannot be {modality.display_name}. Check which image is given for which "
        "modality.",
    )


def _kind(modality: Modality) -> str | None:
    if modality.in_suv or modality.spellings & {"pet", "pt"}:
        return "PT"
    return "CT" if modality.units == "HU" or "ct" in modality.spellings else None


def _is_unitless(modality: Modality, kind: str) -> bool:
    return _kind(modality) is None and kind not in ("CT", "PT")


def _fitting(card: Card, modality: Modality, study: Sequence[Series]) -> list[Series]:
    kind = _kind(modality)
    fitting = [s for s in study if s.modality == kind or _is_unitless(modality, s.modality)]
    if kind is None or [_kind(other) for other in card.modalities].count(kind) > 1:
        fitting = [s for s in fitting if modality.name in match_series(card, [_name(s)])]
    if kind != "PT":
        return fitting
    faults = {index: _fault(series) for index, series in enumerate(fitting)}
    usable = [fitting[index] for index, fault in faults.items() if not fault]
    require(
        usable or not fitting,
        " ".join(f"{fitting[index]} cannot give SUV. {fault}" for index, fault in faults.items())
        + " Give the attenuation-corrected PET, or give the other modalities one by one.",
    )
    return usable


def _fault(series: Series) -> str:
    # Some scanners list ATTN among the corrections of an uncorrected series too.
    named = "Its description says that it is not corrected for attenuation."
    return why_not_quantitative(series) or named * bool(_UNCORRECTED.search(series.description))


def _name(series: Series) -> str:
    # The agent is often entered once for the whole study, so the description has the last word.
    plain = series.first.text("ContrastBolusAgent").upper() in _NO_AGENT
    if plain or _BEFORE_CONTRAST.search(series.description):
        return series.description
    return f"{series.description} {_AFTER_CONTRAST}"


def _only(modality: Modality, fitting: Sequence[Series]) -> Series:
    require(
        len(fitting) == 1,
        f"Several series could be {modality.name}: {listed(fitting)}. "
        f"Give each modality its own series. {CHOOSE}",
    )
    return fitting[0]
