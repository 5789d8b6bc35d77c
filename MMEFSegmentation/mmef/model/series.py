"""Telling modalities from the names of series, such as "7: AX T1 POST"."""

import itertools
import re
from collections.abc import Sequence

from mmef.model.card import Card, Modality


def match_series(card: Card, names: Sequence[str]) -> dict[str, int]:
    """The index of each modality's series. One that several series fit is left out."""
    guesses = [_modality_of(card, name) for name in names]
    return {name: guesses.index(name) for name in card.modality_names if guesses.count(name) == 1}


def _modality_of(card: Card, name: str) -> str | None:
    """The longest spelling wins, so "T2 FLAIR" is FLAIR and "T1 gd" is not T1."""
    words = re.findall(r"[^\W_]+", name.casefold())
    found = {*words, *(one + other for one, other in itertools.pairwise(words))}
    strengths = {each.name: _strength(each, found) for each in card.modalities}
    if len({modality.units for modality in card.modalities if strengths[modality.name]}) > 1:
        return None  # "PET CT" could be either.
    best = [key for key, value in strengths.items() if value == max(strengths.values()) > 0]
    return best[0] if len(best) == 1 else None


def _strength(modality: Modality, found: set[str]) -> int:
    phrases = (
        phrase.casefold().split() for phrase in (*modality.spellings, *modality.series_names)
    )
    return max((len("".join(words)) for words in phrases if found.issuperset(words)), default=0)
