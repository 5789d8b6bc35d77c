"""The cells of a CSV or TSV file, whatever its separator and whatever lies above its header."""

import csv
import io
from pathlib import Path

from mmef.errors import InputError
from mmef.records import require
from mmef.storage import read_text
from mmef.volumes.read import volume_stem

SEPARATORS = ",;\t|"

Row = dict[str, str]
"""The filled cells, by their column's role."""


def read_sheet(
    path: Path, roles: dict[str, str], images: set[str], needed: set[str]
) -> dict[int, Row]:
    """Rows by line number. `roles` maps titles; the header has all `needed` and some `images`."""
    titles, lines = _header_and_rest(path, roles, images, needed)
    header = [_role(title, roles) for title in titles]
    for named in filter(None, header):
        require(header.count(named) == 1, f"{path} has several {named} columns. Keep one.")
    absent, rows = images - {"dicom", *header}, {}
    for line, cells in lines:
        row = {}
        for title, role, cell in zip(titles, header, cells, strict=False):
            require("\0" not in cell, f"Line {line} of {path} is not text. Save it as CSV again.")
            if role and cell:
                row[role] = cell
            # A misspelt title must not pass for a modality that the cases lack.
            require(
                role or not absent or not volume_stem(Path(cell).name),
                f"The column {title!r} of {path} holds volumes. "
                f"Call it {' or '.join(sorted(absent))}, or remove it.",
            )
        if row and [_role(cell, roles) for cell in cells] != header:  # It may repeat on each page.
            rows[line] = row
    return rows


def _header_and_rest(
    path: Path, roles: dict[str, str], images: set[str], needed: set[str]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the row that names most columns, as a title above it may name one too."""
    text, best, most, failure = read_text(path), None, 0, ""
    for separator in SEPARATORS:
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            failure = f"Line {reader.line_num} of {path} cannot be read: {error}."
            continue
        for index, (_, titles) in enumerate(rows):
            named = {_role(title, roles) for title in titles} - {None}
            if len(named) > most and named & images and named >= needed:
                best, most = (titles, rows[index + 1 :]), len(named)
    if best:
        return best
    raise InputError(
        failure
        or f"{path} has no header. Give a CSV or TSV file with a column for each of "
        f"{', '.join(sorted(images))} that you have, and for {', '.join([*needed, 'case'])}."
    )


def _role(title: str, roles: dict[str, str]) -> str | None:
    return roles.get(title.casefold()) or roles.get("_".join(title.casefold().split()))
