"""Where voxels lie in the patient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from mmef.records import require
from mmef.volumes.box import Box

TOLERANCE = 1e-3
"""In voxels. Headers hold geometry in single precision, so equal grids differ slightly."""


@dataclass(frozen=True)
class Grid:
    """An image's geometry in SimpleITK's terms: (x, y, z) order, LPS, millimetres."""

    size: tuple[int, int, int]
    spacing: tuple[float, float, float]
    origin: tuple[float, float, float]
    direction: tuple[float, ...]

    @staticmethod
    def of(image: sitk.Image) -> Grid:
        return Grid(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @staticmethod
    def lattice(spacing: tuple[float, float, float]) -> Grid:
        """The endless grid on which a model works. `cropped` gives a finite part of it.

        It is fixed to the patient's axes rather than to any image, so neither the axis order of
        a file nor the presence of another modality changes what a network sees. Its origin makes
        2 mm cells hold whole voxels of the common 1 mm grids.
        """
        return Grid((0, 0, 0), spacing, (0.5, 0.5, 0.5), tuple(np.eye(3).ravel().tolist()))

    @staticmethod
    def spanning(low: Sequence[float], high: Sequence[float]) -> Grid:
        """The box between two LPS corners, as a grid of one voxel."""
        require(np.isfinite([low, high]).all(), "The corners of a box must be finite numbers.")
        (x, y, z), (a, b, c) = (
            np.abs(np.subtract(high, low)).tolist(),
            np.mean([low, high], 0).tolist(),
        )
        return replace(Grid.lattice((x, y, z)), size=(1, 1, 1), origin=(a, b, c))

    @property
    def box(self) -> Box:
        return Box.between(0, self.size[::-1])

    @property
    def affine(self) -> np.ndarray:
        """The 4 × 4 matrix from an array index (z, y, x) to a position."""
        matrix = np.eye(4)
        matrix[:3, :3] = (np.reshape(self.direction, (3, 3)) * self.spacing)[:, ::-1]
        matrix[:3, 3] = self.origin
        return matrix

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine))) / 1000

    def cropped(self, box: Box) -> Grid:
        x, y, z = (self.affine @ [*box.start, 1])[:3].tolist()
        depth, height, width = box.shape
        return replace(self, size=(width, height, depth), origin=(x, y, z))

    def subdivided(self, parts: float) -> Grid:
        """The same extent, with each voxel cut into `parts` along every axis."""
        first = (1 / parts - 1) / 2
        return Grid(
            tuple(np.multiply(self.size, parts).astype(int).tolist()),
            tuple(np.divide(self.spacing, parts).tolist()),
            tuple((self.affine @ [first, first, first, 1])[:3].tolist()),
            self.direction,
        )

    def indices_from(self, other: Grid) -> np.ndarray:
        """The 4 × 4 matrix from an array index of `other` to one of this grid."""
        return np.linalg.solve(self.affine, other.affine)

    def box_covering(self, other: Grid) -> Box:
        """The voxels of this grid, continued without end, that `other` reaches into."""
        edges = [(-0.5, length - 0.5) for length in other.box.shape]
        corners = np.array([(*corner, 1) for corner in itertools.product(*edges)])
        indices = (corners @ self.indices_from(other).T)[:, :3] + 0.5
        return Box.between(
            np.floor(indices.min(0) + TOLERANCE), np.ceil(indices.max(0) - TOLERANCE)
        )

    def overlap(self, other: Grid) -> Box:
        """The grid's own voxels that `other` reaches into."""
        return self.box_covering(other) & self.box

    def image(self, voxels: np.ndarray) -> sitk.Image:
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image


def moved(image: sitk.Image, motion: ArrayLike) -> sitk.Image:
    """The same voxels after a rigid motion: a 4 × 4 matrix on positions."""
    matrix, copy = np.asarray(motion), sitk.Image(image)
    copy.SetOrigin((matrix @ [*image.GetOrigin(), 1])[:3].tolist())
    copy.SetDirection((matrix[:3, :3] @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return copy
