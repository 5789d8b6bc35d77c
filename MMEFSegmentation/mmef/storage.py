"""What stored files share: a version, and writing that leaves nothing half-made."""

import csv
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmef.errors import InputError
from mmef.records import Record, from_plain, require

MAX_TEXT_BYTES = 2**26


def check_format_version(found: object, supported: int, source: object) -> None:
    """Each version has only added entries with defaults, so an earlier one is read as it is."""
    require(
        found in range(1, supported + 1),
        f"{source} has format version {found}, and this release reads up to version {supported}. "
        "Update MMEF.",
    )


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse, before any work is done, a folder that could not be made or written to."""
    existing = nearest_existing(folder)
    require(existing.is_dir(), f"{existing} is a file. Give a folder for the output.")
    require(os.access(existing, os.W_OK), f"{existing} is read-only. Choose another output folder.")


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: Path) -> str:
    require(path.stat().st_size <= MAX_TEXT_BYTES, f"{path} is over 64 MB. Give a text file.")
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))  # UTF-8, or what its BOM says.
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not Unicode text. Save it as UTF-8.") from error


def record_text(record: Any, version: int) -> str:
    """A dataclass as JSON, under its format's version."""
    return json.dumps({"format_version": version} | asdict(record), indent=1) + "\n"


def parse_record(kind: type[Record], text: str | bytes, version: int, source: object) -> Record:
    try:
        content = json.loads(text)
        found = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{source} is damaged or is not MMEF's. Restore it.") from error
    check_format_version(found, version, source)
    try:
        return from_plain(kind, content)
    except InputError as error:
        raise InputError(f"{source} is damaged. {error}") from error


def write_text(path: Path, text: str) -> None:
    with replacing_file(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with (
        replacing_file(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writerow({name: _cell(name) for name in writer.fieldnames})
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6) if value == value else ""
    # A spreadsheet would run such a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
