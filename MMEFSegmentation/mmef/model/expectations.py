"""What a card says of valid input, in the terms that the checks measure."""

from dataclasses import dataclass, field

from mmef.records import require


@dataclass(frozen=True)
class Level:
    """Bounds on a percentile of an image's values, leaving out the air."""

    percentile: float
    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        require(0 <= self.percentile <= 100, "A level's 'percentile' must be from 0 to 100.")

    def allows(self, value: float) -> bool:
        too_low = self.least is not None and value < self.least
        return not (too_low or (self.most is not None and value > self.most))


@dataclass(frozen=True)
class Alignment:
    tolerance_mm: float
    """Images are refused if a motion of more than this makes their edges agree better..."""
    gain: float = 3.0
    """...by this factor."""
    least_agreement: float | None = None
    """They are also refused if their edges agree less than this, from 0 to 1, as they lie."""

    def __post_init__(self) -> None:
        require(self.tolerance_mm > 0, "'tolerance_mm' must be above 0.")
        require(self.gain >= 1, "'gain' must be 1 or more.")


@dataclass(frozen=True)
class Appearance:
    """A linear classifier that tells modalities apart by their traits. It is always learned."""

    modalities: tuple[str, ...]
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...]
    """For each modality: one for each trait, and a constant."""
    limit: float
    """By how much an image may favour another modality over its own."""
    swap_limit: float
    """By how much two images together may favour each other's places."""
    least_ml: float
    """A smaller image is not judged."""

    def __post_init__(self) -> None:
        count, traits = len(self.modalities), len(self.centre)
        require(
            [len(row) for row in self.weights] == [traits + 1] * count
            and len(self.spread) == traits
            and min(self.spread, default=0) > 0,
            "The tables of 'appearance' do not fit each other. Train the model again.",
        )


@dataclass(frozen=True)
class Expectations:
    """Without its entry, a check is not made or finds only what is wrong for any model."""

    levels: dict[str, tuple[Level, ...]] = field(default_factory=dict)
    """By modality."""
    most_ml: float | None = None
    """The most anatomy that a masked modality may hold."""
    mask_advice: str = ""
    largest_mm: tuple[float, float, float] | None = None
    """The largest region, along left-right, front-back and foot-head."""
    most_correlation: float | None = None
    """Images that are more alike than this are one image, given twice."""
    alignment: Alignment | None = None
    appearance: Appearance | None = None

    def __post_init__(self) -> None:
        require(self.most_ml is None or self.most_ml > 0, "'most_ml' must be above 0.")
        require(min(self.largest_mm or [1]) > 0, "'largest_mm' must be above 0.")
        require(
            self.most_correlation is None or 0 < self.most_correlation <= 1,
            "'most_correlation' must be above 0 and at most 1.",
        )

    @property
    def modality_names(self) -> set[str]:
        return {*self.levels, *(self.appearance.modalities if self.appearance else ())}
