"""Training cases, normalised once and kept on disk, so that memory does not grow with their number.

They are kept at twice the model's resolution. Patches that are rotated out of them are then as
sharp as what the model sees in use.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mmef.cases import Case
from mmef.checks.units import units_fault
from mmef.errors import InputError
from mmef.model.card import Card
from mmef.model.expectations import Expectations
from mmef.storage import checksum, replacing_file
from mmef.volumes.box import Box, reframe
from mmef.volumes.grid import Grid
from mmef.volumes.prepare import average, intensity_scale
from mmef.volumes.resample import resample

FINENESS = 2
CENTRES_PER_CLASS = 1000


@dataclass(frozen=True)
class CachedCase:
    volumes_path: Path
    """Half-precision (T + K − 1, z, y, x): the modalities, then each tumour class's share."""
    centres: dict[int, np.ndarray]
    """Some voxels of each class that is present, by class index."""
    tumour: Box

    def volumes(self) -> np.ndarray:
        volumes: np.ndarray = np.load(self.volumes_path, mmap_mode="r")
        return volumes


def fingerprint(case: Case, card: Card) -> str:
    """Changes with the case's files, and with whatever in the card shapes the cache.

    Checkpoints hold it, so a new field of Modality would keep earlier runs from resuming.
    """
    channels = [file.channel for file in case.images.values()]
    settings = (card.modalities, card.labels, card.spacing, case.relabel, channels)
    digest = hashlib.sha256(repr(settings).encode())
    for path in case.paths:
        digest.update(checksum(path).encode())
    return digest.hexdigest()[:24]


def cached(case: Case, card: Card, folder: Path) -> CachedCase:
    stem = folder / fingerprint(case, card)
    volumes_path, centres_path = stem.with_suffix(".npy"), stem.with_suffix(".npz")
    if not centres_path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        volumes = _volumes(case, card)
        with replacing_file(volumes_path) as draft:
            np.save(draft, volumes.astype(np.float16))
        with replacing_file(centres_path) as draft:
            tumour = Box.around(volumes[len(card.modalities) :].any(axis=0))
            centres = _centres(volumes, len(card.modalities))
            np.savez(draft, allow_pickle=False, tumour=[tumour.start, tumour.stop], **centres)
    with np.load(centres_path) as places:
        by_class = {int(index): places[index] for index in places if index.isdigit()}
        return CachedCase(volumes_path, by_class, Box.between(*places["tumour"]))


def _volumes(case: Case, card: Card) -> np.ndarray:
    lattice, scans = card.lattice.subdivided(FINENESS), []
    loaded = case.load()
    for modality in card.modalities:
        image = loaded.images[modality.name]
        try:
            averaged = average(image, modality, card.lattice)
            # By the bounds of the units alone: the card's levels are for later input.
            if fault := units_fault(replace(card, expects=Expectations()), modality.name, averaged):
                raise InputError(fault)
            scale = intensity_scale(averaged, modality)
            scans.append(average(image, modality, lattice).normalised(scale))
        except InputError as error:
            raise InputError(f"{case.images[modality.name].path}: {error}") from error
    box = Box.union(scan.box for scan in scans)
    labels = loaded.labels
    shares = [
        resample(sitk.GetArrayViewFromImage(labels) == label, Grid.of(labels), lattice.cropped(box))
        for label in card.labels[1:]
    ]
    if sitk.GetArrayViewFromImage(labels).any() and not np.any(shares):
        raise InputError(f"{case.labels} lies outside the case's images. Check its geometry.")
    return np.stack([reframe(scan.voxels, scan.box, box) for scan in scans] + shares)


def _centres(volumes: np.ndarray, modalities: int) -> dict[str, np.ndarray]:
    masks = [volumes[:modalities].any(axis=0), *(volumes[modalities:] > 0.5)]
    rng = np.random.default_rng(0)
    return {
        str(index): rng.choice(np.argwhere(mask), CENTRES_PER_CLASS)
        for index, mask in enumerate(masks)
        if mask.any()
    }
