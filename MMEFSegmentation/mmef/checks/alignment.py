"""Whether the images show the same anatomy in the same place."""

import numpy as np

from mmef.checks.edges import STILL, Comparison, Edges
from mmef.checks.submitted import Submitted
from mmef.model.expectations import Alignment
from mmef.volumes.prepare import Averaged

LEAST_OVERLAP = 0.3
"""Of the smaller image."""
LEAST_EVIDENCE = 4.0
"""A gain in agreement, in the standard errors of unrelated images."""
GOOD_AGREEMENT = 0.25
"""Images that peak above this where they lie are not searched for a better place far away."""

_REMEDY = "Register the images: rigid registration is an option of the run."


def too_little_overlap(case: Submitted) -> str | None:
    first, *others = case.wholes
    for name in others:
        share = overlap(case.wholes[first], case.wholes[name])
        if share < LEAST_OVERLAP:
            how = f"barely overlap ({share:.0%})" if share else "do not overlap"
            return f"{name} and {first} {how} in space. {_REMEDY}"
    return None


def overlap(one: Averaged, other: Averaged) -> float:
    shared = one.box & other.box
    if not shared.voxels:
        return 0.0
    both = np.minimum(*(each.coverage[shared.within(each.box)] for each in (one, other)))
    return float(both.sum() / min(one.coverage.sum(), other.coverage.sum()))


def misalignment(case: Submitted) -> str | None:
    first, *others = case.wholes
    if not (others and (limits := case.card.expects.alignment)):
        return None
    edges = Edges.of_all(case.coarse)
    for name in others:
        if how := _fault(Comparison(edges[first], edges[name]), limits):
            return f"{name} and {first} are misaligned{how}. {_REMEDY}"
    return None


def offset(comparison: Comparison) -> tuple[float, float]:
    """How far away a clearly better pose lies, in millimetres, and by what factor it is better."""
    here = comparison.fit(STILL)
    best = comparison.climb(STILL)
    if best.agreement < GOOD_AGREEMENT or best.pose.any():
        best = comparison.refined(best, comparison.climb(comparison.best_shift()))
    if (best.agreement - here.agreement) * np.sqrt(best.probes) < LEAST_EVIDENCE:
        return 0.0, 1.0
    return comparison.distance(best.pose), best.agreement / max(here.agreement, 0.01)


def _fault(comparison: Comparison, limits: Alignment) -> str | None:
    distance, gain = offset(comparison)
    if distance > limits.tolerance_mm and gain > limits.gain:
        return f" by about {distance:.0f} mm"
    here = comparison.fit(STILL)
    if here.probes and limits.least_agreement and here.agreement < limits.least_agreement:
        return ", or are of different patients, or one is ruined: their edges do not match"
    return None
