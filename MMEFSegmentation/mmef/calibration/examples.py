"""Running the model on a labelled case and its variants, and keeping what calibration needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from mmef.calibration.gain import corrected_ml
from mmef.calibration.widening import CLEAN, variants
from mmef.cases import Case, LoadedCase
from mmef.evaluation.calibration import auroc
from mmef.evaluation.overlap import on_grid_of, precision, region_dice, sensitivity
from mmef.inference.segment import segment
from mmef.model.file import Model
from mmef.result.result import Result
from mmef.review.contours import LOWEST_LEVEL, levels_of
from mmef.review.findings import find_findings
from mmef.review.scores import RegionScores, scores_of
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid
from mmef.volumes.resample import resample

LEVELS = np.linspace(LOWEST_LEVEL, 0.5, 49)
"""Those that are tried for the outer contour. The inner one's are 1 minus these."""


@dataclass(frozen=True)
class Volumes:
    """Of one region, in mL."""

    true: float
    inner: np.ndarray
    outer: np.ndarray
    """At each of `LEVELS`."""
    samples: tuple[float, ...]


@dataclass(frozen=True)
class Example:
    case: str
    patient: str
    variant: str
    dice: dict[str, float]
    """By region, and their mean."""
    scores: dict[str, RegionScores]
    volumes: dict[str, Volumes]
    voxelwise: dict[str, float]
    """MCU-Net's four measures, of any tumour against the background."""
    corrected_ml: tuple[float, float, float] | None

    @property
    def clean(self) -> bool:
        return self.variant == CLEAN


def examples_of(
    model: Model, case: Case, loaded: LoadedCase, count: int, samples: int, seed: int, device: str
) -> Iterator[Example]:
    labels = loaded.labels
    for variant, images in variants(loaded, case.name, count, seed):
        # A spoilt variant must run for its Dice to be known.
        result = segment(model, images, samples=samples, seed=seed, device=device, override="all")
        yield Example(
            case.name,
            case.patient,
            variant,
            region_dice(result.segmentation, labels, model.card),
            scores_of(result),
            {region: _volumes(result, region, labels) for region in model.card.scored_regions},
            _voxelwise(result, labels),
            corrected_ml(result, find_findings(result), labels) if variant == CLEAN else None,
        )


def _volumes(result: Result, region: str, labels: sitk.Image) -> Volumes:
    true, levels = sitk.GetArrayViewFromImage(labels), levels_of(result, region)
    count = np.isin(true[Box.around(true).slices], result.card.scored_regions[region]).sum()

    def reaching(where: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        values = np.sort(levels.probability[where & (levels.probability >= LOWEST_LEVEL)])
        return (len(values) - np.searchsorted(values, thresholds)) * levels.grid.voxel_ml

    return Volumes(
        float(count * Grid.of(labels).voxel_ml),
        reaching(levels.found, 1 - LEVELS),
        reaching(~levels.found, LEVELS) + levels.found.sum() * levels.grid.voxel_ml,
        result.sample_summary.volumes_ml[region] if result.sample_summary else (),
    )


def _voxelwise(result: Result, labels: sitk.Image) -> dict[str, float]:
    """In the box round the true and the found tumour. Further off, it is too easy."""
    found, true = (
        on_grid_of(result.segmentation, labels) != 0,
        sitk.GetArrayViewFromImage(labels) != 0,
    )
    box = Box.around(found | true)
    found, true, grid = found[box.slices], true[box.slices], Grid.of(labels).cropped(box)
    chance = 1 - resample(result.fused.probability[0], result.model_grid, grid, fill=1)
    return {
        "accuracy": float((found == true).mean()) if box.voxels else 1.0,
        "precision": precision(found, true),
        "recall": sensitivity(found, true),
        "auroc": auroc(chance.ravel(), true.ravel()),
    }
