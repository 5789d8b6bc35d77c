"""Which volume of a 4D file is which modality."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmef.errors import InputError
from mmef.model.card import Card
from mmef.records import require
from mmef.storage import read_text
from mmef.volumes.read import Channel, count_volumes

DESCRIPTION = "dataset.json"
UNUSED = "-"


def described_channels(card: Card, path: Path) -> dict[str, Channel]:
    """By the dataset.json beside the file, or one folder up as in the Decathlon."""
    count = count_volumes(path)
    places = (folder / DESCRIPTION for folder in path.absolute().parents[:2])
    described = next(filter(Path.is_file, places), None)
    if not described:
        raise InputError(
            f"{path} holds {count} values per voxel, and no {DESCRIPTION} says which volume is "
            f"which. Name them in the file's order, as in {','.join(card.modality_names)}=FILE, "
            "or give each modality as its own 3D volume."
        )
    text = read_text(described)
    try:
        description = json.loads(text)
        names = description.get("channel_names") or description["modality"]
        channels = channels_by_modality(names, card)
        require(
            sorted(map(int, names)) == list(range(count)),
            f"It names {len(names)} channels, and the file holds {count}. Correct it.",
        )
    except InputError as error:
        raise InputError(f"{described} does not fit {card.name} on {path}. {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{described} cannot be read ({error}). It must be JSON with 'channel_names' or "
            "'modality'."
        ) from error
    return {name: Channel(path, index, described) for name, index in channels.items()}


def named_channels(names: Sequence[str], path: Path) -> list[tuple[str, Channel]]:
    count = count_volumes(path)
    require(
        count == len(names),
        f"{len(names)} volumes are named, and {path} holds {count}. "
        f"Name each in the file's order, with {UNUSED} for one to leave out.",
    )
    return [(name, Channel(path, n)) for n, name in enumerate(names) if name.strip() != UNUSED]


def channels_by_modality(names: Mapping[str, str], card: Card) -> dict[str, int]:
    """Channels that the model has no use for are left out, unless one of its own is missing."""
    known = {spelling for modality in card.modalities for spelling in modality.spellings}
    used = {name: int(index) for index, name in names.items() if name.casefold() in known}
    require(
        len(used) in (len(names), len(card.modalities)),
        f"Its channels are {', '.join(names.values())}, and the model takes "
        f"{', '.join(card.modality_names)}. Rename the channels, or add 'aliases' to the recipe.",
    )
    return card.by_modality(used)
