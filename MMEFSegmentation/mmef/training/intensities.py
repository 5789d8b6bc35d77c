"""Changes to one modality's patch: those that a model must see through, and those it must admit."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BLANK_SLABS_PER_CORRUPTION = 3 / 7
CORRUPTED_IGNORANCE = 0.8
"""The share of its belief that a branch should withhold on a ruined image."""


def vary(
    image: Tensor, calibrated: bool, corruption_chance: float, rng: np.random.Generator
) -> tuple[Tensor, float]:
    """Return a varied patch, and how ignorant its branch should be.

    `calibrated` values, such as HU and SUV, differ less between scanners and are not normalised
    by their own spread.
    """
    signal = image != 0
    image = _as_another_scanner(image, 0.3 if calibrated else 1.0, rng)
    corrupted = rng.random() < corruption_chance
    if corrupted:
        # Normalisation hid the step from anatomy to air, and it is what makes the worst ghosts.
        level = 0 if calibrated else rng.uniform(2, 6)
        ruin = (_drowned, _blurred, _ghosted, _ghosted)[rng.integers(4)]
        image, renormalisation = ruin((image + level) * signal, rng)
        image = image - level
        image = image if calibrated else image * renormalisation
    if rng.random() < corruption_chance * BLANK_SLABS_PER_CORRUPTION:
        start = rng.integers(len(image))
        signal.movedim(int(rng.integers(3)), 0)[start : start + rng.integers(2, 20)] = False
    return image * signal, CORRUPTED_IGNORANCE * corrupted


def smooth_noise(side: int, knots: int, rng: np.random.Generator) -> Tensor:
    coarse = _noise((1, 1, knots, knots, knots), rng)
    return functional.interpolate(coarse, [side] * 3, mode="trilinear", align_corners=True)[0, 0]


def _as_another_scanner(image: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    if rng.random() < 0.2:  # Thick slices.
        axis, share = int(rng.integers(3)), rng.uniform(0.1, 0.33)
        image = image * (1 - 2 * share) + (image.roll(1, axis) + image.roll(-1, axis)) * share
    bright, dark = np.exp(strength * (rng.normal(0, 0.15) + rng.normal(0, 0.1, 2))).tolist()
    image = torch.where(image > 0, image * bright, image * dark) + rng.normal(0, 0.1 * strength)
    if rng.random() < 0.4:  # Coil sensitivity.
        image = image + smooth_noise(len(image), 3, rng) * rng.uniform(0, 0.3 * strength)
    if rng.random() < 0.6:
        image = image + _noise(image.shape, rng) * rng.uniform(0, 0.2 * strength)
    return image


def _drowned(image: Tensor, rng: np.random.Generator) -> tuple[Tensor, float]:
    """The image in heavy noise, and the factor that normalising it again would apply."""
    strength = rng.uniform(0.8, 3)
    return image + _noise(image.shape, rng) * strength, (1 + strength**2) ** -0.5


def _blurred(image: Tensor, rng: np.random.Generator) -> tuple[Tensor, float]:
    """The average of several positions of the patient, and the same factor."""
    shifts = rng.integers(-5, 6, (rng.integers(3, 6), 3)).tolist()
    ghosts = torch.stack([image, *(image.roll(shift, (0, 1, 2)) for shift in shifts)])
    return ghosts.mean(0), rng.uniform(1, 1.6)


def _ghosted(image: Tensor, rng: np.random.Generator) -> tuple[Tensor, float]:
    """Each line of k-space comes from one of several positions of the patient."""
    axis, positions = int(rng.integers(3)), int(rng.integers(3, 6))
    shifts = rng.integers(-4, 5, (positions, 3)).tolist()
    spectra = torch.stack([torch.fft.fft(image.roll(s, (0, 1, 2)), dim=axis) for s in shifts])
    chosen = rng.integers(positions, size=len(image))
    lines = spectra.movedim(axis + 1, 1)[chosen, range(len(image))]
    return torch.fft.ifft(lines, dim=0).real.movedim(0, axis), rng.uniform(0.7, 1.3)


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))
