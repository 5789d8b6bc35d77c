"""What is kept of the single dropout samples, besides their four maps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SampleSummary:
    pairwise_dice: dict[str, float | None]
    """By region. None where no sample found it: agreeing on nothing shows no confidence."""
    volumes_ml: dict[str, tuple[float, ...]]
    """By region, of each sample."""
    settling: dict[str, tuple[float, ...]]
    """By map: its mean after 1, 2, … samples."""
