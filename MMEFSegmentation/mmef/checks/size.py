"""Whether the input holds more of the patient than the model has ever seen."""

from collections.abc import Iterable

import numpy as np

from mmef.checks.submitted import Submitted
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid


def too_much_anatomy(case: Submitted) -> str | None:
    """A region of interest is no cure, as an image is normalised before it is cut."""
    card, expects = case.card, case.card.expects
    for name, image in case.wholes.items():
        if expects.most_ml and card.modality(name).masked:
            found = image.volume_ml(card.lattice)
            if found > expects.most_ml:
                advice = expects.mask_advice or "Give a mask of the anatomy."
                return (
                    f"{name} has signal in {found:,.0f} mL, and {card.name} expects at most "
                    f"{expects.most_ml:,.0f} mL. {advice}"
                )
    return None


def too_large_a_region(case: Submitted) -> str | None:
    card, largest = case.card, case.card.expects.largest_mm
    for name, scan in case.scans.items():
        found = extent_mm(scan.box, card.lattice)
        if largest and (found > largest).any():
            return (
                f"{name} spans {_sides(found)} mm, and {card.name} is valid in at most "
                f"{_sides(largest)} mm. Give a region of interest round the tumour."
            )
    return None


def extent_mm(box: Box, lattice: Grid) -> np.ndarray:
    return np.multiply(box.shape[::-1], lattice.spacing)


def _sides(lengths: Iterable[float]) -> str:
    return " × ".join(f"{length:.0f}" for length in lengths)
