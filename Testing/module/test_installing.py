"""First use, with stand-ins for the PyTorch extension, pip and the dialog."""

import importlib.machinery
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from urllib.parse import urlparse

import numpy as np
import pytest
import slicer


@pytest.fixture
def bare_slicer(panel, monkeypatch):
    from MMEFSegmentationLib import installation

    state = SimpleNamespace(missing=["torch", "safetensors"], agrees=True, questions=[], pins=[])

    def install(name):
        state.missing.remove(name)
        state.pins.append(Path(urlparse(os.environ["PIP_CONSTRAINT"].split()[-1]).path).read_text())

    def install_torch(askConfirmation, torchVersionRequirement):
        install("torch")

    def confirm(text):
        state.questions.append(text)
        return state.agrees

    extension = ModuleType("PyTorchUtils")
    extension.__spec__ = importlib.machinery.ModuleSpec("PyTorchUtils", None)
    extension.PyTorchUtilsLogic = lambda: SimpleNamespace(installTorch=install_torch)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.setattr(installation, "lacking", lambda: list(state.missing))
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", confirm)
    monkeypatch.setattr(slicer.util, "pip_install", lambda words: install(words[-1].split(">")[0]))
    return state


def test_nothing_is_installed_without_consent(panel, bare_slicer):
    panel.enter()
    assert "Not installed yet: torch, safetensors" in panel.running.device.text
    assert not bare_slicer.questions
    bare_slicer.agrees = False
    panel.running.apply_button.click()
    assert len(bare_slicer.questions) == 1
    assert (bare_slicer.pins, panel.running.status.text) == ([], "Nothing was installed.")


def test_installing_holds_what_slicer_bundles(panel, bare_slicer):
    before = os.environ.get("PIP_CONSTRAINT", "")
    panel.running.apply_button.click()
    assert not bare_slicer.missing
    assert all(f"numpy=={np.__version__}\n" in pins for pins in bare_slicer.pins)
    assert os.environ["PIP_CONSTRAINT"] == before


def test_the_way_forward_is_named_where_torch_cannot_be_had(panel, bare_slicer, monkeypatch):
    monkeypatch.delitem(sys.modules, "PyTorchUtils")
    panel.running.apply_button.click()
    assert "Install the PyTorch extension" in panel.running.status.text
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        panel.running.apply_button.click()
    assert "macOS" in panel.running.status.text
    assert not bare_slicer.questions
