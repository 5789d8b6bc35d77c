"""What each map says, and the fixed scale on which it is shown, so that cases compare."""

from dataclasses import dataclass

import numpy as np

HEAT = ((0.75, 0.1, 0.0), (1.0, 1.0, 0.2))
"""Red, green and blue at the low and at the high end of every scale."""


@dataclass(frozen=True)
class MapScale:
    title: str
    meaning: str
    """Of a high value."""
    low: float
    """Values below it are not coloured."""
    high: float
    logarithmic: bool = False
    """If so, `low` and `high` are powers of ten."""

    @property
    def legend(self) -> str:
        return f"{self.title} (log10)" if self.logarithmic else self.title

    def shown(self, values: np.ndarray) -> np.ndarray:
        return np.log10(np.maximum(values, 1e-12)) if self.logarithmic else values


MAP_SCALES = {
    # Fused m(Θ) is a product of small numbers.
    "ignorance": MapScale(
        "Ignorance", "The modalities together give little evidence for any class.", -4, 0, True
    ),
    "conflict": MapScale("Conflict", "The modalities contradict each other.", 0.3, 1),
    "aleatoric": MapScale(
        "Aleatoric", "Each dropout sample is itself unsure, as on a blurred edge.", 0.1, 0.7
    ),
    "epistemic": MapScale(
        "Epistemic", "The dropout samples disagree with each other.", 0.005, 0.08
    ),
    "entropy": MapScale(
        "Entropy", "The samples' average is spread over several classes.", 0.2, 1.2
    ),
    "mutual_information": MapScale(
        "Mutual information",
        "Much of the entropy comes from the samples' disagreement.",
        0.01,
        0.12,
    ),
}
