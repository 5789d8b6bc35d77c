"""A folder per case, at any depth, as BraTS and autoPET have them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from mmef.cases.case import LABEL_NAMES, Case, VolumeFile, labels_by_value
from mmef.errors import InputError
from mmef.model.card import Card
from mmef.records import require
from mmef.result.destination import recorded_checksums
from mmef.volumes.read import volume_stem


def folder_cases(root: Path, card: Card) -> list[Case]:
    cases = []
    for folder, words in _folders_of_volumes(root):
        images = {
            modality.name: VolumeFile(path)
            for modality in card.modalities
            if (
                path := _only(words, [modality.preferred_file], modality.name)
                or _only(words, modality.spellings, modality.name)
            )
        }
        if not images:
            continue
        labels = _only(words, LABEL_NAMES, "label")
        require(labels, f"{folder} has no label volume. Add one whose name ends in 'seg'.")
        name = folder.relative_to(root).as_posix() if folder != root else root.resolve().name
        cases.append(Case(name, name, images, Path(str(labels)), labels_by_value(card)))
    return cases


def _folders_of_volumes(root: Path) -> Iterator[tuple[Path, dict[Path, str]]]:
    """Each folder's volumes, with the last word of their names: "flair" for 07_FLAIR.nii.gz."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith(".") and Path(folder, name).resolve() not in seen
        ]
        with suppress(InputError):  # A result.json that is not MMEF's lists no file of ours.
            # A result that was saved among a case's files is neither its labels nor its images.
            names = list(set(names) - set(recorded_checksums(Path(folder))))
        stems = {Path(folder, name): volume_stem(name) for name in sorted(names)}
        words = {path: re.split(r"[-_. ]", stem)[-1] for path, stem in stems.items() if stem}
        yield Path(folder), words


def _only(words: dict[Path, str], spellings: Collection[str | None], role: str) -> Path | None:
    matches = [path for path, word in words.items() if word.casefold() in spellings]
    if not matches:
        return None
    require(
        len(matches) == 1,
        f"{matches[0].parent} has several {role} volumes: "
        f"{', '.join(path.name for path in matches)}. Keep one, or list the cases in a table.",
    )
    return matches[0]
