"""Putting a result's files into a folder: all of them or none, and never over someone's work."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mmef.errors import InputError
from mmef.records import require
from mmef.storage import check_writable, checksum, nearest_existing

MANIFEST = "result.json"


def check_destination(folder: Path, names: Iterable[str]) -> list[Path]:
    """Refuse a folder where writing `names` would lose something.

    Returns the files of an earlier result there, which may go because nobody has changed them.
    """
    check_writable(folder)
    recorded = recorded_checksums(folder)
    earlier = [path for path in folder.glob("*") if path.name in {*names, *recorded} - {MANIFEST}]
    for path in earlier:
        require(
            path.is_file() and checksum(path) == recorded.get(path.name),
            f"{path} was edited or is not MMEF's, and would be lost. "
            "Move it, or choose another output folder.",
        )
    return earlier


@contextmanager
def replacing_result(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield a draft folder to fill. Its files move into `folder` only once all are written."""
    earlier = check_destination(folder, names)
    with tempfile.TemporaryDirectory(prefix=".mmef-", dir=nearest_existing(folder)) as draft:
        yield Path(draft)
        folder.mkdir(parents=True, exist_ok=True)
        for path in earlier:
            path.unlink()
        # The manifest comes last, so a folder that opens is whole.
        for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)


def recorded_checksums(folder: Path) -> dict[str, str]:
    """Of the files that a result in `folder` consists of, by name."""
    manifest = folder / MANIFEST
    if not manifest.exists():
        return {}
    try:
        return dict(json.loads(manifest.read_bytes())["checksums"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{manifest} is not MMEF's, and would be lost. "
            "Move it, or choose another output folder."
        ) from error
