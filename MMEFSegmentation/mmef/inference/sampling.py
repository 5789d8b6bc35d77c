"""Dropout samples of every modality at every voxel that holds signal.

Each tile is encoded once. Samples are then decoded a few at a time, and carried from features to
running statistics in chunks of voxels that stay in the processor's cache.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmef.evidence import SampleSpread, fused_probability, vacuous
from mmef.evidence.spread import DROPOUT_MAPS
from mmef.inference.device import Device
from mmef.inference.tiles import tile_cores
from mmef.model.file import Model
from mmef.network.branches import Branch, Branches
from mmef.network.features import FeatureNetwork
from mmef.result.opinion import Opinion
from mmef.volumes.box import Box, reframe
from mmef.volumes.prepare import Scan


@dataclass(frozen=True)
class Budget:
    """How many voxels are in work at once. It changes time and memory, not the result."""

    tile: int
    """With its margin."""
    decoded: int
    """A tile's voxels times the samples that are decoded together."""
    chunk: int
    """Voxels times samples in the voxel-wise steps."""


CPU_BUDGET = Budget(tile=5_000_000, decoded=1_500_000, chunk=45_000)
CUDA_BUDGET = Budget(tile=5_000_000, decoded=16_000_000, chunk=2_000_000)


class Sampler:
    def __init__(self, model: Model, scans: dict[str, Scan], device: Device, budget: Budget):
        self.scans, self.device, self.budget = scans, device, budget
        self.classes = len(model.card.classes)
        self.branches = Branches.of(model).to(device.name).by_name
        rows = [model.card.modality_names.index(name) for name in scans]
        self.beta = torch.tensor(model.card.beta, device=device.name)[rows]
        self.box = Box.union(scan.box for scan in scans.values())
        reach = next(iter(self.branches.values())).features.reach
        self.cores = tile_cores(self.box, reach, budget.tile)
        self._encoded: dict[Box, dict[str, _Tile]] = {}

    @torch.inference_mode()
    def run(
        self, samples: int, seed: int, progress: Callable[[float], None]
    ) -> tuple[dict[str, Opinion], dict[str, np.ndarray]]:
        """Each modality's mean masses, and the dropout maps. No samples means no dropout."""
        opinions = {
            name: Opinion.silent(scan.voxels != 0, scan.box, scan.input_grid, self.classes)
            for name, scan in self.scans.items()
        }
        maps = {name: np.zeros(self.box.shape, np.float32) for name in DROPOUT_MAPS if samples}
        for index, core in enumerate(self.cores):
            if core not in self._encoded:  # A single tile is kept, for a run after a preview.
                self._encoded.clear()
                self._encoded[core] = self._encode(core)
            progress(index / len(self.cores))
            for fraction in self._sample_tile(core, samples, seed, opinions, maps):
                progress((index + fraction) / len(self.cores))
        return opinions, maps

    def _encode(self, core: Box) -> dict[str, "_Tile"]:
        return {
            name: _Tile(self.branches[name], scan, core, self.device)
            for name, scan in self.scans.items()
            if scan.voxels[(core & scan.box).within(scan.box)].any()
        }

    def _sample_tile(
        self,
        core: Box,
        samples: int,
        seed: int,
        opinions: dict[str, Opinion],
        maps: dict[str, np.ndarray],
    ) -> Iterator[float]:
        """Fill in one core of `opinions` and `maps`, yielding the share that is done."""
        tiles = self._encoded[core]
        if not tiles:
            return
        passes = max(samples, 1)
        tile_voxels = max(tile.box.voxels for tile in tiles.values())
        together = min(passes, max(1, self.budget.decoded // tile_voxels))
        dropout = {n: draw_dropout(self.branches[n].features, n, samples, seed) for n in tiles}
        beta = self.beta[[list(self.scans).index(name) for name in tiles]]

        signal = np.stack([reframe(opinions[n].signal, opinions[n].box, core) for n in tiles])
        anywhere = signal.any(0)
        voxels = torch.from_numpy(np.argwhere(anywhere) + core.start).to(beta.device)
        seen = torch.from_numpy(signal[:, anywhere]).to(beta.device)
        totals = beta.new_zeros(len(tiles), self.classes + 1, len(voxels))
        length = self.budget.chunk // together
        chunks = [slice(start, start + length) for start in range(0, len(voxels), length)]
        spreads: dict[int, SampleSpread] = {}

        for first in range(0, passes, together):
            for name, tile in tiles.items():
                tile.decode(dropout[name][first : first + together])
            for c, chunk in enumerate(chunks):
                masses = []
                for t, tile in enumerate(tiles.values()):
                    masses.append(tile.masses(voxels[chunk], seen[t, chunk]))
                    totals[t, :, chunk] += masses[t].sum(1)
                spread = SampleSpread.of(fused_probability(masses, beta))
                spreads[c] = spreads[c] + spread if first else spread
            yield min(first + together, passes) / passes

        means, places = (totals / passes).cpu().numpy(), voxels.cpu().numpy()
        for name, mean, mine in zip(tiles, means, signal[:, anywhere], strict=True):
            opinions[name].masses[:, *(places[mine] - opinions[name].box.start).T] = mean[:, mine]
        pieces = [spread.maps() for spread in spreads.values()]
        for name, volume in maps.items():
            values = torch.cat([piece[name] for piece in pieces])
            volume[core.within(self.box)][anywhere] = values.cpu().numpy()


def draw_dropout(features: FeatureNetwork, modality: str, samples: int, seed: int) -> Tensor:
    """Drawn on the CPU from the seed and the name alone: the same on any device or subset."""
    if not samples:
        return torch.ones(1, sum(features.dropout_widths))
    state = np.random.SeedSequence([seed, zlib.crc32(modality.encode())]).generate_state(1)
    return features.draw_dropout(samples, torch.Generator().manual_seed(int(state[0])))


class _Tile:
    """One modality's encoded tile, and its samples that are in work."""

    def __init__(self, branch: Branch, scan: Scan, core: Box, device: Device) -> None:
        features = branch.features
        self.branch = branch
        self.box = (core.grown(features.reach) & scan.box).aligned(features.stride)
        self.precision = torch.autocast("cuda" if device.is_cuda else "cpu", enabled=device.is_cuda)
        image = torch.from_numpy(reframe(scan.voxels, scan.box, self.box)).to(device.name)
        with self.precision:
            self.levels = features.encode(image[None, None])
        self.start = torch.tensor(self.box.start, device=device.name)
        self.last = torch.tensor(self.box.shape, device=device.name) - 1
        self.silence = torch.from_numpy(vacuous(branch.classes)).to(device.name)[:, None, None]

    def decode(self, dropout: Tensor) -> None:
        with self.precision:
            self.context = self.branch.features.decode(self.levels, dropout)

    def masses(self, voxels: Tensor, seen: Tensor) -> Tensor:
        """(K + 1, N, V) at voxels of the lattice. Vacuous where the modality has no signal."""
        inside = (voxels - self.start).clamp_(min=0).minimum(self.last)
        logits = self.branch.features.read(self.levels[0], self.context, inside)
        masses: Tensor = self.branch.evidence(logits).unflatten(1, (len(self.context), -1))
        return masses if seen.all() else torch.where(seen, masses, self.silence)
