"""Ruining one image, at the scan's own resolution and before it is normalised."""

from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
from scipy import fft

from mmef.volumes.box import Box
from mmef.volumes.grid import Grid

NOISE = 3.0
"""In standard deviations of the image itself."""
MOTION_MM = 10.0
SLAB_MM = 20.0

Corruption = Callable[[np.ndarray, Grid, int, np.random.Generator], np.ndarray]


def corrupted(image: sitk.Image, labels: sitk.Image, corruption: Corruption) -> sitk.Image:
    voxels, grid = sitk.GetArrayFromImage(image).astype(np.float32), Grid.of(image)
    box = Box.around(voxels != 0)
    part = grid.cropped(box)
    tumour = Grid.of(labels).cropped(Box.around(sitk.GetArrayViewFromImage(labels) != 0))
    through_tumour = part.box_covering(tumour)
    middle = (through_tumour.start[0] + through_tumour.stop[0]) // 2
    inside = voxels[box.slices]
    # The mask stays, as skull stripping would put it back.
    inside[:] = corruption(inside.copy(), part, middle, np.random.default_rng(0)) * (inside != 0)
    return grid.image(voxels)


def noise(voxels: np.ndarray, grid: Grid, middle: int, rng: np.random.Generator) -> np.ndarray:
    spread = NOISE * float(voxels[voxels != 0].std())
    return voxels + spread * rng.standard_normal(voxels.shape, np.float32)


def motion(voxels: np.ndarray, grid: Grid, middle: int, rng: np.random.Generator) -> np.ndarray:
    """The patient lies elsewhere for each line of k-space, in one of four positions."""
    lines = fft.fft(voxels, axis=1)
    position_of_line = rng.integers(4, size=voxels.shape[1])
    for position in range(1, 4):
        z, x = np.round(rng.uniform(-MOTION_MM, MOTION_MM, 2) / grid.spacing[::-2]).astype(int)
        chosen = position_of_line == position
        lines[:, chosen] = np.roll(lines[:, chosen], (z, x), (0, 2))
    moved: np.ndarray = fft.ifft(lines, axis=1).real
    return moved


def blank_slab(voxels: np.ndarray, grid: Grid, middle: int, rng: np.random.Generator) -> np.ndarray:
    half = round(SLAB_MM / grid.spacing[2] / 2)
    voxels[max(middle - half, 0) : middle + half] = 0
    return voxels


CORRUPTIONS: dict[str, Corruption] = {"noise": noise, "motion": motion, "blank slab": blank_slab}
