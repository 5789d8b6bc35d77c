"""What every feature network offers: logits for training, and dropout samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn


class Encoding(Protocol):
    """An image that has been through all that is the same in every sample."""

    def sample(self, dropout: Tensor) -> None:
        """Take a sample for each of the N rows, in place of the earlier ones."""

    def logits(self, span: slice) -> Tensor:
        """(D, N·v) of those samples, at a span of the voxels."""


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
    def encode(self, image: Tensor, voxels: Tensor) -> Encoding:
        """Get ready to sample one image (1, C, z, y, x) at voxels (V, 3)."""


def rows(volume: Tensor) -> Tensor:
    """(N, C, z, y, x) as one row per voxel. Channels-last storage makes this a view."""
    return volume.movedim(1, -1).reshape(-1, volume.shape[1])
