"""Putting a result's files into a folder: all of them or none, and never over someone's work."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from mmef.errors import InputError
from mmef.records import require
from mmef.storage import check_writable, checksum, nearest_existing

MANIFEST = "result.json"
REVIEWED = "reviewed.nii.gz"
"""The segmentation as a reviewer left it."""
DRAFT_PREFIX = ".mmef-"
_ARRIVING = ".arriving.json"
"""The manifest while its files move in, so that they are known as ours even after a kill."""


def check_destination(folder: Path, names: Iterable[str]) -> list[Path]:
    """Refuse a folder where writing `names` would lose something.

    Returns the files of an earlier result there, which may go because nobody has changed them.
    """
    check_writable(folder)
    require(
        not (folder / REVIEWED).exists(),
        f"{folder} holds a reviewed result, which is never replaced. Choose another output folder.",
    )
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
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=nearest_existing(folder)) as draft:
        yield Path(draft)
        with ThreadPoolExecutor(1) as pool:  # Ctrl-C interrupts only the main thread.
            pool.submit(_move_in, Path(draft), folder, earlier).result()


def recorded_checksums(folder: Path) -> dict[str, str]:
    """Of the files that a result in `folder` consists of, by name."""
    manifest = folder / (_ARRIVING if (folder / _ARRIVING).exists() else MANIFEST)
    if not manifest.exists():
        return {}
    try:
        return dict(json.loads(manifest.read_bytes())["checksums"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{manifest} is not MMEF's, and would be lost. "
            "Move it, or choose another output folder."
        ) from error


def _move_in(draft: Path, folder: Path, earlier: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in earlier:
        path.unlink()
    (draft / MANIFEST).replace(folder / _ARRIVING)
    for path in list(draft.iterdir()):
        path.replace(folder / path.name)
    (folder / _ARRIVING).replace(folder / MANIFEST)  # Last, so a folder that opens is whole.
