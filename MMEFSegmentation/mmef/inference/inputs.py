"""The caller's images -> a checked Scan for each modality."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from mmef.errors import InputError
from mmef.model.card import Card
from mmef.records import require
from mmef.volumes.grid import Grid
from mmef.volumes.prepare import Scan, prepare
from mmef.volumes.read import VolumeSource, read_volume


def prepare_inputs(
    card: Card, images: Mapping[str, VolumeSource | None], roi: Grid | None = None
) -> dict[str, Scan]:
    """Scans in the model's order of modalities. An image of None counts as not given."""
    sources = card.by_modality(images)

    def scan(name: str) -> Scan:
        try:
            # Normalised first, as a region may be mostly tumour.
            whole = prepare(read_volume(sources[name]), card.modality(name), card.lattice)
            return whole.within(roi, card.lattice) if roi else whole
        except InputError as error:
            raise InputError(f"{name}: {error}") from error

    with ThreadPoolExecutor(2) as pool:
        scans = dict(zip(sources, pool.map(scan, sources), strict=True))
    first, *others = scans
    for name in others:
        require(
            (scans[name].box & scans[first].box).voxels,
            f"{name} and {first} do not overlap in space. Register them to each other first.",
        )
    return scans
