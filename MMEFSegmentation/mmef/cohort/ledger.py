"""The files in which a cohort's folder keeps track: its cases, and how far each has come."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmef.cohort.inputs import Inputs
from mmef.records import Record, require
from mmef.review.contours import VolumeRange
from mmef.review.decisions import Review
from mmef.storage import parse_record, record_text, write_text

FORMAT_VERSION = 1
INDEX, SUMMARY, REPORT = "cohort.json", "summary.csv", "report.html"
RECEIPT, SIGN_OFF = "case.json", "review.json"
"""These two lie in a case's folder, with its own report."""

_UNSAFE = re.compile(
    r'[<>:"\\|?*\x00-\x1f]|^[. ]|[. ]$|^$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)'
    r"|\.(json|csv|html|gz|npz)$",
    re.IGNORECASE,
)
"""In one part of a path: what some system forbids, hides or leads outside, and our own files."""
_LONGEST_PART = 60


@dataclass(frozen=True)
class Listed:
    name: str
    patient: str
    folder: str
    """Relative to the cohort's."""
    inputs: Inputs
    waiting: bool = True
    """Until the latest run has dealt with it. Whatever its folder holds may be out of date."""
    error: str = ""

    def __post_init__(self) -> None:
        safe = not any(_UNSAFE.search(part) for part in self.folder.split("/"))
        require(safe, f"The folder {self.folder!r} does not lie in the cohort's.")


@dataclass(frozen=True)
class Index:
    model: str
    cases: tuple[Listed, ...]


@dataclass(frozen=True)
class Receipt:
    """Written last, so it proves that the case was finished, and from what."""

    inputs_sha256: str
    settings_sha256: str
    modalities: tuple[str, ...]
    expected_dice: float | None
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    found_ml: dict[str, float]
    ranges: dict[str, VolumeRange]
    findings: int

    @property
    def identity(self) -> str:
        return f"{self.inputs_sha256}-{self.settings_sha256}"


@dataclass(frozen=True)
class SignOff:
    review: Review
    reviewed_ml: dict[str, float]


def read(kind: type[Record], path: Path) -> Record:
    return parse_record(kind, path.read_bytes(), FORMAT_VERSION, path)


def write(record: Any, path: Path) -> None:
    write_text(path, record_text(record, FORMAT_VERSION))


def folder_names(names: Sequence[str]) -> list[str]:
    """Each name as it is where that is safe, and else a likeness that no other name has."""
    alike = Counter(name.casefold() for name in names)  # Many disks ignore letter case.
    folders = []
    for name in names:
        parts = name.split("/")
        fitting = len(parts) < 8 and max(map(len, parts)) <= _LONGEST_PART
        if alike[name.casefold()] == 1 and fitting and not any(map(_UNSAFE.search, parts)):
            folders.append(name)
        else:
            likeness = re.sub(r"[^\w-]+", "_", name)[:_LONGEST_PART]
            folders.append(f"{likeness}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}")
    return folders
