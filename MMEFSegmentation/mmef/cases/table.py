"""A table with a row per case, as a spreadsheet saves it."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from mmef.cases.case import LABEL_NAMES, Case, VolumeFile, labels_by_value
from mmef.errors import InputError
from mmef.model.card import Card
from mmef.records import require
from mmef.storage import read_text
from mmef.volumes.read import volume_stem

SEPARATORS = ",;\t|"
NAME_COLUMNS = ("case", "name", "id")


def table_cases(path: Path, card: Card) -> list[Case]:
    roles = {spelling: each.name for each in card.modalities for spelling in each.spellings}
    roles |= dict.fromkeys(LABEL_NAMES, "seg") | dict.fromkeys(NAME_COLUMNS, "case")
    roles["patient"] = "patient"

    def located(cell: str) -> Path:
        return path.parent / Path(cell.replace("\\", "/")).expanduser()

    cases = []
    for line, row in _rows(path, roles):
        require("seg" in row, f"Line {line} of {path} names no label volume. Add it.")
        images = {
            name: VolumeFile(located(row[name])) for name in card.modality_names if name in row
        }
        name = row.get("case", row["seg"])
        patient = row.get("patient", name)
        cases.append(Case(name, patient, images, located(row["seg"]), labels_by_value(card)))
    return cases


def _rows(path: Path, roles: dict[str, str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The filled cells of each row below the header, by role, with the row's line number."""
    titles, rows = _header_and_rest(path, roles)
    header = [roles.get(title.casefold()) for title in titles]
    for named in filter(None, header):
        require(header.count(named) == 1, f"{path} has several {named} columns. Keep one.")
    absent = set(roles.values()) - {"case", "patient", *header}
    for line, cells in rows:
        row = {}
        for title, role, cell in zip(titles, header, cells, strict=False):
            if role and cell:
                row[role] = cell
            # A misspelt title must not pass for a modality that the cases lack.
            require(
                role or not absent or not volume_stem(Path(cell).name),
                f"The column {title!r} of {path} holds volumes. "
                f"Call it {' or '.join(sorted(absent))}, or remove it.",
            )
        if row:
            yield line, row


def _header_and_rest(
    path: Path, roles: dict[str, str]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that names the labels and one more column, by any separator."""
    text = read_text(path)
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        try:
            for _, titles in rows:
                named = {roles.get(title.casefold()) for title in titles} - {None}
                if "seg" in named and len(named) > 1:
                    return titles, list(rows)
        except csv.Error as error:
            raise InputError(
                f"Line {reader.line_num} of {path} cannot be read: {error}."
            ) from error
    raise InputError(
        f"{path} has no header. Name the columns: 'seg' for the labels, one for each modality, "
        "and if you wish 'case' and 'patient'."
    )
