"""Telling the layouts apart, and checking that a data set is complete."""

import os
from collections import Counter
from pathlib import Path

from mmef.cases.case import Case
from mmef.cases.described import DESCRIPTION, described_cases
from mmef.cases.folders import folder_cases
from mmef.cases.table import table_cases
from mmef.model.card import Card
from mmef.records import require


def find_cases(source: str | os.PathLike[str], card: Card) -> list[Case]:
    """Cases by name, from a table, an nnU-Net or Decathlon data set, or a folder of folders."""
    path = Path(source)
    require(path.exists(), f"{path} does not exist. Give the folder or the table of the cases.")
    if path.name == DESCRIPTION:
        path = path.parent
    if path.is_file():
        cases = table_cases(path, card)
    elif (path / DESCRIPTION).is_file():
        cases = described_cases(path, card)
    else:
        cases = folder_cases(path, card)
    require(cases, f"{path} holds no case. Each case needs its images and a label volume.")

    for name, count in Counter(case.name for case in cases).items():
        require(count == 1, f"{path} has {count} cases called {name!r}. Give each its own name.")
    modalities = {name for case in cases for name in case.images}
    for case in cases:
        for name in card.modality_names:
            endings = " or ".join(sorted(card.modality(name).spellings))
            require(
                name in case.images or (case.images and name not in modalities),
                f"Case {case.name} has no {name} volume. Add it, or leave the case out. "
                f"In a folder, its name must end in {endings}.",
            )
        for file in case.paths:
            require(file.is_file(), f"Case {case.name} needs {file}, which does not exist.")
    return sorted(cases, key=lambda case: case.name)
