"""The result folder: volumes for any viewer, and the evidence from which a Result is reopened."""

import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mmef.errors import InputError
from mmef.evidence.spread import DROPOUT_MAPS
from mmef.model.card import Card
from mmef.records import from_plain, require
from mmef.result.destination import MANIFEST, replacing_result
from mmef.result.opinion import Opinion
from mmef.result.result import Fusion, Result, Run
from mmef.result.scales import MAP_SCALES
from mmef.storage import check_format_version, checksum
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid

FORMAT_VERSION = 1
EVIDENCE = "evidence.npz"
FIXED_NAMES = (EVIDENCE, *(f"{name}.nii.gz" for name in ("segmentation", *MAP_SCALES)))
PARALLEL_VOXELS = 2**25
"""Larger volumes are written one at a time, to bound memory."""


@dataclass(frozen=True)
class _Placement:
    box: Box
    input_grid: Grid


@dataclass(frozen=True)
class _Manifest:
    format_version: int
    volumes_ml: dict[str, float]
    run: Run
    fusion: Fusion
    model: Card
    inputs: dict[str, _Placement]
    checksums: dict[str, str]


def save_result(result: Result, folder: Path, *, probabilities: bool, masses: bool) -> list[Path]:
    makers: dict[str, Callable[[], sitk.Image]] = {"segmentation": lambda: result.segmentation}
    makers |= {name: partial(result.maps.__getitem__, name) for name in result.maps}
    for tissue in result.card.classes if probabilities else ():
        makers[f"probability_{tissue.label}"] = partial(result.probability, tissue.name)
    for name in result.masses if masses else ():
        makers[f"masses_{name}"] = partial(result.masses.__getitem__, name)
    return _save(result, folder, {f"{name}.nii.gz": make for name, make in makers.items()})


def save_evidence(result: Result, folder: Path) -> None:
    """Write only what `load_result` reads, which is quick."""
    _save(result, folder, {})


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Reopen a saved Result. It needs neither torch nor the model file."""
    path, evidence_path = Path(folder) / MANIFEST, Path(folder) / EVIDENCE
    require(path.is_file(), f"{folder} has no {MANIFEST}. Give a folder that MMEF wrote.")
    try:
        plain = json.loads(path.read_bytes())
        version = plain["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not MMEF's. Restore it.") from error
    check_format_version(version, FORMAT_VERSION, path)
    try:
        manifest = from_plain(_Manifest, plain)
    except InputError as error:
        raise InputError(f"{path} is damaged. {error}") from error
    require(
        evidence_path.is_file() and checksum(evidence_path) == manifest.checksums.get(EVIDENCE),
        f"{evidence_path} is missing or damaged. Restore it, or segment the case again.",
    )

    with np.load(evidence_path) as arrays:
        opinions = {}
        for name, place in manifest.inputs.items():
            signal, classes = arrays[f"signal_{name}"], len(manifest.model.classes)
            opinions[name] = Opinion.silent(signal, place.box, place.input_grid, classes)
            opinions[name].masses[:, signal] = arrays[f"masses_{name}"]
        maps = {name: arrays[name] for name in DROPOUT_MAPS if name in arrays}
    return Result(manifest.model, manifest.run, opinions, maps, manifest.fusion)


def _save(
    result: Result, folder: Path, volumes: Mapping[str, Callable[[], sitk.Image]]
) -> list[Path]:
    volumes_ml = result.volumes_ml  # Fuses once, before the threads could each do so.
    arrays = dict(result.dropout_maps)
    for name, opinion in result.opinions.items():
        arrays[f"signal_{name}"] = opinion.signal
        arrays[f"masses_{name}"] = opinion.masses[:, opinion.signal]
    names = [*volumes, EVIDENCE]

    with replacing_result(folder, {*names, *FIXED_NAMES}) as draft:
        with ThreadPoolExecutor(4 if result.grid.box.voxels < PARALLEL_VOXELS else 1) as pool:
            list(pool.map(lambda name: sitk.WriteImage(volumes[name](), draft / name), volumes))
        np.savez(draft / EVIDENCE, allow_pickle=False, **arrays)
        manifest = _Manifest(
            FORMAT_VERSION,
            volumes_ml,
            result.run,
            result.fusion,
            result.card,
            {name: _Placement(each.box, each.input_grid) for name, each in result.opinions.items()},
            {name: checksum(draft / name) for name in names},
        )
        (draft / MANIFEST).write_text(json.dumps(asdict(manifest), indent=2) + "\n")
    return [folder / name for name in (*names, MANIFEST)]
