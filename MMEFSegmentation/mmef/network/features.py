"""What every feature network offers: logits for training, and dropout samples in three steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class FeatureNetwork(nn.Module, ABC):
    dropout: float
    dropout_widths: Sequence[int]
    """The channels of each layer that drops out."""
    stride: int
    """An input's sides must be multiples of this."""
    reach: int
    """No voxel further away than this changes a voxel's features."""

    def draw_dropout(self, count: int, generator: torch.Generator) -> Tensor:
        """A row of channel weights for each sample. It holds for the whole image, in every tile."""
        chances = torch.rand(count, sum(self.dropout_widths), generator=generator)
        return (chances >= self.dropout) / (1 - self.dropout)

    @abstractmethod
    def forward(self, images: Tensor, dropout: Tensor, voxels: Tensor) -> Tensor:
        """Logits (D, V) at flat voxel indices of images (N, C, z, y, x). Training takes this."""

    @abstractmethod
    def encode(self, images: Tensor) -> list[Tensor]:
        """All that comes before the first dropout, and so is the same in every sample."""

    @abstractmethod
    def decode(self, levels: Sequence[Tensor], dropout: Tensor) -> Tensor:
        """A context for each row of `dropout`. One encoded image can serve all rows."""

    @abstractmethod
    def read(self, detail: Tensor, context: Tensor, voxels: Tensor) -> Tensor:
        """Logits (D, N·V) of N contexts of one image at voxels (V, 3). `detail` is `levels[0]`."""


def rows(volume: Tensor) -> Tensor:
    """(N, C, z, y, x) as one row per voxel. Channels-last storage makes this a view."""
    return volume.movedim(1, -1).reshape(-1, volume.shape[1])
