"""Timing the engine, through the API and the command line."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

import mmef
from mmef.phantoms import body_phantom
from mmef.training.learner import Learner
from mmef.training.recipe import load_recipe
from mmef.volumes.box import Box
from mmef.volumes.grid import Grid
from tooling.benchmark.references import median_seconds, peer_pass, ratios_in_turn

MODEL = "brain-glioma"

Paths = dict[str, Path]


def full_result(
    paths: Paths, repeats: int, samples: int = 20, brains: int = 1, device: str = "cpu"
) -> dict[str, float]:
    """From loaded images to the segmentation and all six maps, with the time of each stage."""
    model = mmef.load_model(MODEL)
    images = {name: _mosaic(mmef.read_volume(path), brains) for name, path in paths.items()}
    runs = [_stages(model, images, samples, device) for _ in range(repeats + 1)]
    figures = {name: statistics.median(run[name] for run in runs[-repeats:]) for name in runs[0]}
    if device != "cpu":
        figures["gpu_gb"] = torch.cuda.max_memory_reserved() / 1e9
    return figures | {"first_call": runs[0]["seconds"]}


def against_peer(paths: Paths, rounds: int) -> dict[str, float]:
    model = mmef.load_model(MODEL)
    images = {name: mmef.read_volume(path) for name, path in paths.items()}
    return ratios_in_turn(lambda: _stages(model, images, 20, "cpu"), peer_pass(), rounds)


def first_segmentation(paths: Paths, repeats: int) -> dict[str, float]:
    model = mmef.load_model(MODEL)
    images = {name: mmef.read_volume(path) for name, path in paths.items()}
    times: list[float] = []

    def note(result: mmef.Result) -> None:
        result.segmentation.GetSize()
        times.append(time.perf_counter() - started)

    for _ in range(repeats + 1):
        started = time.perf_counter()
        mmef.segment(model, images, device="cpu", preview=note)
    return {"seconds": statistics.median(times[1:])}


def command_line(paths: Paths, repeats: int) -> dict[str, float]:
    command = [sys.executable, "-m", "mmef", "segment", "--model", MODEL, "--device", "cpu"]
    command += [f"--input={name}={path}" for name, path in paths.items()]

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command, "--output", folder], check=True, capture_output=True)

    return {"seconds": median_seconds(run, repeats)}


def whole_body() -> dict[str, float]:
    """To the segmentation and one map on the CT's grid, with an untrained model."""
    torch.manual_seed(0)
    model, images = Learner(load_recipe("lymphoma-petct")).model(), body_phantom().images
    started = time.perf_counter()
    result = mmef.segment(model, images, device="cpu")
    result.segmentation.GetSize()
    result.maps["epistemic"].GetSize()
    return {"seconds": time.perf_counter() - started}


def _stages(
    model: mmef.Model, images: dict[str, sitk.Image], samples: int, device: str
) -> dict[str, float]:
    starts: dict[str, float] = {}

    def mark(stage: str, fraction: float = 0) -> None:
        starts.setdefault(stage, time.perf_counter())

    # The checks still run, but a mosaic of brains would fail them.
    result = mmef.segment(
        model, images, samples=samples, device=device, override="all", progress=mark
    )
    mark("Fusing and labelling")
    result.segmentation.GetSize()
    mark("Resampling the maps")
    list(result.maps.values())
    mark("")
    spans = {f"stage: {a}": starts[b] - starts[a] for a, b in itertools.pairwise(starts)}
    return {"seconds": sum(spans.values()), **spans}


def _mosaic(image: sitk.Image, brains: int) -> sitk.Image:
    """Copies of the head side by side. Ten make two rows of five."""
    if brains == 1:
        return image
    voxels = sitk.GetArrayViewFromImage(image)
    head = voxels[Box.around(voxels != 0).slices]
    return Grid.of(image).image(np.tile(head, (1, 2, brains // 2)))
