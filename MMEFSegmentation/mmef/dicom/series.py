"""A DICOM series as plain data: where its slices are stored, and the tags that matter."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, repr=False)
class Frame:
    """One slice. Its tags are text by keyword, with DICOM's backslash between values."""

    path: Path
    index: int
    """Within a multi-frame file."""
    tags: dict[str, str]

    def text(self, keyword: str) -> str:
        return self.tags.get(keyword, "")

    def words(self, keyword: str) -> set[str]:
        return {word.strip().upper() for word in self.text(keyword).split("\\")} - {""}

    def numbers(self, keyword: str) -> list[float]:
        """None at all if one of them is unreadable."""
        try:
            values = [float(part) for part in self.text(keyword).split("\\")]
        except ValueError:
            return []
        return values if all(map(math.isfinite, values)) else []

    def number(self, keyword: str, default: float = 0.0) -> float:
        return next(iter(self.numbers(keyword)), default)


@dataclass(frozen=True, repr=False)
class Series:
    """Parallel slices of one size, in order along their normal."""

    frames: tuple[Frame, ...]

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @property
    def modality(self) -> str:
        """As DICOM spells it: CT, PT or MR."""
        return self.first.text("Modality").upper()

    @property
    def number(self) -> int:
        return int(self.first.number("SeriesNumber"))

    @property
    def description(self) -> str:
        return self.first.text("SeriesDescription") or self.first.text("ProtocolName")

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(frame.path for frame in self.frames))

    @property
    def uid_sha256(self) -> str:
        """Enough to know it again, and of no use for looking the patient up."""
        return hashlib.sha256(self.first.text("SeriesInstanceUID").encode()).hexdigest()

    @property
    def title(self) -> str:
        """For logs, which get no free text: a description can hold anything."""
        return f"{self.modality} series {self.number}"

    def __repr__(self) -> str:
        """For messages."""
        return f'{self.title} "{self.description}"' if self.description else self.title


def listed(series: Iterable[Series]) -> str:
    return ", ".join(map(repr, series))


def is_dicom(path: Path) -> bool:
    """By its content. Old files lack the preamble, and begin with a tag of group 2 or 8."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\10\0") and start[3:4] == b"\0")
