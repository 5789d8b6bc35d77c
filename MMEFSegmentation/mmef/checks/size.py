"""Whether the input holds more of the patient than the model has ever seen."""

from collections.abc import Iterable, Mapping

import numpy as np

from mmef.checks.submitted import Submitted
from mmef.model.card import Card
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid
from mmef.volumes.prepare import Averaged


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


def implied_region(card: Card, images: Mapping[str, Averaged]) -> Grid | None:
    """The first image, if only others are too large. The result lies on its grid in any case."""
    first, *others = images.values()
    needed = not _too_large(card, first.box) and any(_too_large(card, o.box) for o in others)
    return first.input_grid if needed else None


def too_large_a_region(case: Submitted) -> str | None:
    card, largest = case.card, case.card.expects.largest_mm
    for name, scan in case.scans.items():
        found = extent_mm(scan.box, card.lattice)
        if largest and _too_large(card, scan.box):
            return (
                f"{name} spans {_sides(found)} mm, and {card.name} is valid in at most "
                f"{_sides(largest)} mm. Give a region of interest round the tumour."
            )
    return None


def extent_mm(box: Box, lattice: Grid) -> np.ndarray:
    return np.multiply(box.shape[::-1], lattice.spacing)


def _too_large(card: Card, box: Box) -> bool:
    return bool((extent_mm(box, card.lattice) > (card.expects.largest_mm or np.inf)).any())


def _sides(lengths: Iterable[float]) -> str:
    return " × ".join(f"{length:.0f}" for length in lengths)
