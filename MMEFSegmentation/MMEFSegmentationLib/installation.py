"""Putting torch and safetensors into Slicer's own Python. The caller asks the user first."""

import importlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import slicer

from mmef.records import require
from mmef.worker.start import OLDEST_TORCH, lacking
from MMEFSegmentationLib.workers import chosen_interpreter, stop_idle_worker

BUNDLED = (
    *("numpy", "scipy", "SimpleITK", "vtk", "pillow", "pydicom", "requests"),
    *("packaging", "typing_extensions", "setuptools"),
)


def missing_packages() -> list[str]:
    """What Slicer's own Python lacks, if that is the one in use. Nothing is imported."""
    importlib.invalidate_caches()
    return [] if chosen_interpreter() else lacking()


def check_installable() -> None:
    if not _needs_torch():
        return
    require(
        sys.platform != "darwin",
        "Slicer on macOS cannot get a current torch. Under Advanced, choose a Python that has it.",
    )
    require(
        importlib.util.find_spec("PyTorchUtils"),
        "MMEF needs torch. Install the PyTorch extension in the Extensions Manager and restart "
        "Slicer, or choose a Python that has torch under Advanced.",
    )


def install_packages() -> None:
    check_installable()
    stop_idle_worker()
    with _bundled_packages_held():
        if _needs_torch():
            wanted = ">={}.{}".format(*OLDEST_TORCH)
            logic = importlib.import_module("PyTorchUtils").PyTorchUtilsLogic()
            logic.installTorch(askConfirmation=False, torchVersionRequirement=wanted)
        if "safetensors" in missing_packages():
            slicer.util.pip_install(["--only-binary=:all:", "safetensors>=0.4"])


def _needs_torch() -> bool:
    return any(name.startswith("torch") for name in missing_packages())


@contextmanager
def _bundled_packages_held() -> Iterator[None]:
    """Through the environment, as the PyTorch extension passes no options on to pip."""
    pins = []
    for name in BUNDLED:
        with suppress(importlib.metadata.PackageNotFoundError):
            pins.append(f"{name}=={importlib.metadata.version(name)}\n")
    earlier = os.environ.get("PIP_CONSTRAINT", "")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(pins))
        os.environ["PIP_CONSTRAINT"] = f"{earlier} {constraints.as_uri()}".strip()
        try:
            yield
        finally:
            os.environ["PIP_CONSTRAINT"] = earlier
