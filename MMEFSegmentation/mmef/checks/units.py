"""Whether a calibrated image is in the units that the model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmef.checks.submitted import Submitted
from mmef.model.card import Card, Modality
from mmef.model.expectations import Level
from mmef.volumes.prepare import Averaged


@dataclass(frozen=True)
class _Unit:
    air: float = -np.inf
    """Lower values lie outside the body."""
    remedy: str = "Convert it."
    levels: tuple[Level, ...] = ()
    """For a card that states none."""


_HU = _Unit(-500, "Give it in Hounsfield units: with no offset, window or normalisation.")
_SUV = _Unit(
    0.3,
    "If it is in Bq/ml, kBq/ml or counts, or was rescaled, give its DICOM series or convert it.",
    (Level(99, most=200),),  # Activity in Bq/ml runs to thousands.
)


def wrong_units(case: Submitted) -> str | None:
    card = case.card
    for name, image in case.wholes.items():
        if fault := units_fault(card, name, image):
            fitting = [
                other
                for other in card.expects.levels
                if other != name and not units_fault(card, other, image)
            ]
            if not fitting:
                return f"{name}: {fault}"
            other = fitting[0]
            if other in case.wholes and not units_fault(card, name, case.wholes[other]):
                return (
                    f"{name} and {other} are swapped: {name} has the values of "
                    f"{case.title(other)}, and {other} those of {case.title(name)}. Exchange them."
                )
            return f"{name}: {fault} It could also be {case.title(other)}: check the image."
    return None


def units_fault(card: Card, name: str, image: Averaged) -> str | None:
    modality = card.modality(name)
    unit = _unit_of(modality)
    levels = card.expects.levels.get(name, unit.levels)
    if not levels:
        return None
    found = percentiles(image, modality, [level.percentile for level in levels])
    if found is None:
        broken = f"none is above {unit.air:g}" if name in card.expects.levels else ""
    else:
        pairs = zip(levels, found, strict=True)
        broken = next((_described(*pair) for pair in pairs if not pair[0].allows(pair[1])), "")
    return f"Its values are not {modality.units}: {broken}. {unit.remedy}" if broken else None


def percentiles(image: Averaged, modality: Modality, ranks: Sequence[float]) -> list[float] | None:
    """Of the values in the body. None if all is air."""
    body = image.values[(image.coverage > 0) & (image.values > _unit_of(modality).air)]
    return np.percentile(body, ranks).tolist() if body.size else None


def _unit_of(modality: Modality) -> _Unit:
    return _SUV if modality.in_suv else _HU if modality.units == "HU" else _Unit()


def _described(level: Level, value: float) -> str:
    above = level.most is not None and value > level.most
    bound = f"at most {level.most:g}" if above else f"at least {level.least:g}"
    return f"percentile {level.percentile:g} is {value:.4g}, and should be {bound}"
