"""Where a case's images are, as plain data, and whether they have changed."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from mmef.cases import Case
from mmef.inference.sources import resolve_sources, source_files
from mmef.model.card import Card
from mmef.records import require
from mmef.storage import checksum
from mmef.volumes.grid import Grid
from mmef.volumes.read import Channel, VolumeSource


@dataclass(frozen=True)
class Inputs:
    images: dict[str, str] = field(default_factory=dict)
    channels: dict[str, int] = field(default_factory=dict)
    """For the images that are volumes of a 4D file."""
    study: str | None = None
    mask: str | None = None
    roi: Grid | None = None

    @staticmethod
    def of(case: Case) -> "Inputs":
        return Inputs(
            {name: str(file.path.absolute()) for name, file in case.images.items()},
            {n: file.channel for n, file in case.images.items() if file.channel is not None},
            str(case.study.absolute()) if case.study else None,
            str(case.mask.absolute()) if case.mask else None,
            case.roi,
        )

    def sources(self, card: Card) -> dict[str, VolumeSource]:
        images: dict[str, VolumeSource] = {
            name: Channel(Path(path), self.channels[name]) if name in self.channels else path
            for name, path in self.images.items()
        }
        return resolve_sources(card, images or str(self.study))

    def sha256(self, sources: dict[str, VolumeSource]) -> str:
        """Of the content, so that files which were only copied or moved count as the same."""
        given = sources | ({"": self.mask} if self.mask else {})
        files = {name: source_files(source) for name, source in given.items()}
        digests = {}
        for path in {path for paths in files.values() for path in paths}:
            require(path.exists(), f"{path} does not exist. Check the path.")
            digests[path] = checksum(path)
        content = {name: sorted(map(digests.__getitem__, paths)) for name, paths in files.items()}
        return hashlib.sha256(repr((content, self.channels, self.roi)).encode()).hexdigest()
