"""What `mmef calibrate` stores in a card."""

from dataclasses import dataclass

from mmef.evidence.spread import DROPOUT_MAPS
from mmef.records import require

SCORES = ("combined", "pairwise_dice", "confidence", *DROPOUT_MAPS)
"""The ways to turn a result into one number for each region. The last four are MCU-Net's."""
WITHOUT_SAMPLES = "confidence"
"""The one that needs no dropout samples, and so also serves after fusing again."""
POOR_DICE, GOOD_DICE = 0.70, 0.85
COVERAGE = 0.8
"""The share of cases whose true volume should lie between the inner and the outer contour's."""


@dataclass(frozen=True)
class Rule:
    """From one score to the expected Dice of a region, and to the decision to refer."""

    intercept: float
    slope: float
    """Expected Dice = sigmoid(intercept − slope · ln score)."""
    scale: float
    """The 95th percentile of 1 − expected Dice on the unspoilt calibration cases."""
    tau: float

    @property
    def least_dice(self) -> float:
        """A case is referred when 1 − expected Dice is over τ times the scale, or plainly poor."""
        return max(1 - self.tau * self.scale, POOR_DICE)


@dataclass(frozen=True)
class Referral:
    cases: int
    samples: int
    score: str
    rules: dict[str, Rule]
    absent_dice: float
    """Expected of a region that was not found, in a case where something else was."""
    inner: float
    outer: float
    """The probabilities at which the two contours are drawn."""

    def __post_init__(self) -> None:
        require(
            {self.score, WITHOUT_SAMPLES} <= self.rules.keys() <= set(SCORES),
            f"'referral' needs rules for its 'score' and for {WITHOUT_SAMPLES}, out of {SCORES}.",
        )
        require(
            0 < self.outer <= self.inner < 1 and 0 <= self.absent_dice <= 1,
            "In 'referral', 'absent_dice', 'outer' and 'inner' must be from 0 to 1, 'outer' first.",
        )
