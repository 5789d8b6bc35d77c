"""Our own feature network, a UNet shaped so that dropout samples are cheap.

Nearly all the arithmetic is in the encoder, which has no dropout and so runs once. The decoder,
which runs for every sample, convolves only at the coarse levels and is voxel-wise at the two
finest. There is no normalisation layer, so a voxel's features depend on its neighbourhood alone
and tiles are exact.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmef.model.card import Architecture
from mmef.network.features import FeatureNetwork, rows


class _Convolution(nn.Conv3d):
    def forward(self, volume: Tensor) -> Tensor:
        # For one image with few channels or small sides, torch picks a path ten times slower.
        if volume.is_cpu and not self.training and torch.backends.mkldnn.is_available():
            settings: Any = (self.padding, self.stride, self.dilation, self.groups)
            return torch.mkldnn_convolution(volume, self.weight, self.bias, *settings)
        return super().forward(volume)


def _convolution(inputs: int, outputs: int, kernel: int, gain: float = 1.0) -> nn.Conv3d:
    """An odd kernel keeps the resolution, and a kernel of 2 halves it."""
    layer = _Convolution(inputs, outputs, kernel, 2 if kernel == 2 else 1, (kernel - 1) // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / (inputs * kernel**3)) ** 0.5)
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def _doubled(volume: Tensor) -> Tensor:
    return functional.interpolate(volume, scale_factor=2.0, mode="trilinear")


class _Stage(nn.Module):
    """Halve the resolution, then a residual block."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.down = _convolution(inputs, width, 2, gain=0.7)
        self.first = _convolution(width, width, 3)
        self.second = _convolution(width, width, 3, gain=0.3)

    def forward(self, volume: Tensor) -> Tensor:
        volume = self.down(volume)
        return self.second(self.first(volume.relu()).relu_()).add_(volume).relu_()


class Pyramid(FeatureNetwork):
    def __init__(self, architecture: Architecture, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = architecture.widths
        self.dropout = architecture.dropout
        self.dropout_widths = widths[:0:-1]
        self.stem = _convolution(inputs, widths[0], 3)
        self.detail = _convolution(widths[0], widths[0], 3, gain=0.5)
        self.stages = nn.ModuleList(_Stage(*pair) for pair in itertools.pairwise(widths))
        self.risers = nn.ModuleList(
            _convolution(*pair, 3, gain=0.7) for pair in itertools.pairwise(self.dropout_widths)
        )
        self.mixer = _convolution(widths[1], widths[1], 1, gain=0.7)
        self.context = _convolution(widths[1], widths[0], 1, gain=0.5)
        self.head = nn.Linear(widths[0], outputs)

        self.stride = architecture.stride
        self.reach = 7 * self.stride

    def encode(self, images: Tensor) -> list[Tensor]:
        """One volume per level, finest first."""
        volume = self.stem(images).relu_()
        levels = [self.detail(volume)]
        for stage in self.stages:
            volume = stage(volume)
            levels.append(volume)
        return levels

    def decode(self, levels: Sequence[Tensor], dropout: Tensor) -> Tensor:
        """Context at half resolution for each row of `dropout`. One image serves all rows."""
        weights = dropout.to(levels[0])[..., None, None, None].split(self.dropout_widths, 1)
        volume = (levels[-1] * weights[0]).contiguous(memory_format=torch.channels_last_3d)
        for riser, skip, weight in zip(self.risers, levels[-2:0:-1], weights[1:], strict=True):
            volume = _doubled(riser(volume).relu_()).add_(skip).mul_(weight)
        context: Tensor = self.context(self.mixer(volume).relu_())
        return context

    def forward(self, images: Tensor, dropout: Tensor, voxels: Tensor) -> Tensor:
        levels = self.encode(images)
        hidden = _doubled(self.decode(levels, dropout)).add_(levels[0])
        return self._logits(rows(hidden).index_select(0, voxels))

    def read(self, detail: Tensor, context: Tensor, voxels: Tensor) -> Tensor:
        """Interpolates only at the wanted voxels, so no sample ever exists at full resolution."""
        corners, weights = _interpolation(voxels, context.shape[2:])
        table, weights = rows(context).float(), weights.float()
        hidden = torch.stack(
            [
                functional.embedding_bag(corners, sample, per_sample_weights=weights, mode="sum")
                for sample in table.chunk(len(context))
            ]
        )
        hidden += detail[0].movedim(0, -1)[voxels.unbind(1)]
        return self._logits(hidden.flatten(0, 1))

    def _logits(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.head.bias[:, None], self.head.weight, hidden.relu_().T)


def _interpolation(voxels: Tensor, coarse_shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Each voxel's eight neighbours at half resolution (V, 8), and their trilinear weights."""
    corners = voxels.new_zeros(1, len(voxels))
    for position, length in zip(voxels.T, coarse_shape, strict=True):
        near = position >> 1
        far = (near + 2 * (position & 1) - 1).clamp_(0, length - 1)
        corners = (corners[:, None] * length + torch.stack([near, far])).flatten(0, 1)
    along_axis = torch.tensor([0.75, 0.25], device=voxels.device)
    weights = torch.cartesian_prod(along_axis, along_axis, along_axis).prod(1)
    return corners.T.contiguous(), weights.repeat(len(voxels), 1)
