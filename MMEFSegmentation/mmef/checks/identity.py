"""Whether each image is what it is given as."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from mmef.checks.coarse import Coarse
from mmef.checks.submitted import Submitted
from mmef.checks.traits import traits_of
from mmef.model.expectations import Appearance
from mmef.records import require

CORRELATION_OF_COPIES = 0.999
FEWEST_SHARED_VOXELS = 100
MOST_DEVIATION = 3
"""In spreads. No single trait of an unusual image can then decide the matter."""


def given_twice(case: Submitted) -> str | None:
    most = case.card.expects.most_correlation or CORRELATION_OF_COPIES
    for one, other in itertools.combinations(case.wholes, 2):
        if correlation(case.coarse[one], case.coarse[other]) > most:
            return (
                f"{one} and {other} are the same image, given twice. "
                "Give each modality its own image, or leave out the one that you lack."
            )
    return None


def correlation(one: Coarse, other: Coarse) -> float:
    one, other = (each.on(one.box & other.box) for each in (one, other))
    shared = one.whole & other.whole
    values = np.array([one.values[shared], other.values[shared]])
    if shared.sum() < FEWEST_SHARED_VOXELS or not np.ptp(values, axis=1).all():
        return 0.0
    return float(np.corrcoef(values)[0, 1])


def wrong_modality(case: Submitted) -> str | None:
    if not (appearance := case.card.expects.appearance):
        return None
    names, leanings = appearance.modalities, {}
    for index, name in enumerate(names):
        image = case.wholes.get(name)
        large = image and image.volume_ml(case.card.lattice) >= appearance.least_ml
        if image and large and (traits := traits_of(image)) is not None:
            scores = modality_scores(appearance, traits)
            leanings[index] = scores - scores[index]

    odd = [n for n, leaning in leanings.items() if leaning.max() > appearance.limit]
    for a, b in itertools.combinations(leanings, 2):
        # Two images of one patient tell far more than either alone.
        swapped = leanings[a][b] + leanings[b][a] > appearance.swap_limit
        if swapped and (not odd or (leanings[a].argmax(), leanings[b].argmax()) == (b, a)):
            one, other = names[a], names[b]
            return (
                f"{one} and {other} seem to be swapped: {one} looks more like {case.title(other)}, "
                f"and {other} like {case.title(one)}. Exchange them."
            )
    looks = [f"{names[n]} looks like {case.title(names[leanings[n].argmax()])}" for n in odd]
    remedy = "Check for swapped images, and give each as the modality that it is."
    return f"{', and '.join(looks)}. {remedy}" if odd else None


def modality_scores(appearance: Appearance, traits: np.ndarray) -> np.ndarray:
    """Log odds, but for a constant, along the last axis."""
    require(
        traits.shape[-1] == len(appearance.centre),
        "The model's card describes images by other traits than this release. Update MMEF.",
    )
    weights = np.transpose(appearance.weights)
    return standardised(traits, appearance.centre, appearance.spread) @ weights


def standardised(traits: np.ndarray, centre: ArrayLike, spread: ArrayLike) -> np.ndarray:
    """With a 1 at the end, for the constant."""
    deviations = np.clip((traits - np.asarray(centre)) / spread, -MOST_DEVIATION, MOST_DEVIATION)
    return np.insert(deviations, traits.shape[-1], 1, axis=-1)
