"""A Result as plain data and one block of bytes, for result folders and for Slicer scenes."""

import io
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mmef.errors import InputError
from mmef.evidence.spread import DROPOUT_MAPS
from mmef.model.card import Card
from mmef.records import from_plain
from mmef.result.opinion import Opinion
from mmef.result.result import Fusion, Result
from mmef.result.run import Run
from mmef.result.samples import SampleSummary
from mmef.storage import check_format_version
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid

FORMAT_VERSION = 2


@dataclass(frozen=True)
class _Placement:
    box: Box
    input_grid: Grid


@dataclass(frozen=True)
class _Description:
    format_version: int
    volumes_ml: dict[str, float]
    run: Run
    fusion: Fusion
    model: Card
    inputs: dict[str, _Placement]
    samples: SampleSummary | None = None


def describe(result: Result) -> dict[str, Any]:
    inputs = {name: _Placement(each.box, each.input_grid) for name, each in result.opinions.items()}
    parts = (result.volumes_ml, result.run, result.fusion, result.card, inputs)
    return asdict(_Description(FORMAT_VERSION, *parts, result.sample_summary))


def pack_evidence(result: Result) -> bytes:
    """An .npz file. Masses are kept only where there is signal."""
    arrays: dict[str, Any] = dict(result.dropout_maps)
    for name, opinion in result.opinions.items():
        arrays[f"signal_{name}"] = opinion.signal
        arrays[f"masses_{name}"] = opinion.masses.reshape(len(opinion.masses), -1).compress(
            opinion.signal.ravel(), axis=1
        )
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def restore(description: dict[str, Any], evidence: bytes, source: object) -> Result:
    """`source` is what error messages call the place that these came from."""
    check_format_version(description.get("format_version"), FORMAT_VERSION, source)
    try:
        stored = from_plain(_Description, description)
    except InputError as error:
        raise InputError(f"{source} is damaged. {error}") from error
    with np.load(io.BytesIO(evidence)) as arrays:
        opinions = {}
        for name, place in stored.inputs.items():
            signal, classes = arrays[f"signal_{name}"], len(stored.model.classes)
            opinions[name] = Opinion.silent(signal, place.box, place.input_grid, classes)
            for volume, values in zip(opinions[name].masses, arrays[f"masses_{name}"], strict=True):
                volume[signal] = values
        maps = {name: arrays[name] for name in DROPOUT_MAPS if name in arrays}
    return Result(stored.model, stored.run, opinions, maps, stored.samples, stored.fusion)
