import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6.QtWidgets import QFileDialog

import mmef
from mmef.evaluation.overlap import dice
from support import ROOT, voxels


def choose(panel, volumes):
    for name, node in volumes.items():
        panel.inputs.selectors[name].setCurrentNode(node)


def apply(host, panel):
    panel.apply_button.click()
    host.wait_until(lambda: panel.apply_button.visible)


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def heat(picture):
    """Which pixels run from red to yellow, as only the overlay and its legend do."""
    red, green, blue = picture.astype(int).transpose(2, 0, 1)
    return (red > blue + 70) & (red >= green)


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


@pytest.fixture
def running(host, panel, phantom, add_volumes):
    """A long run that has shown its preview. Gives the worker's process number."""
    choose(panel, add_volumes({"flair": phantom.images["flair"]}))
    panel.samples.value = 1000
    panel.apply_button.click()
    assert panel.cancel_button.visible
    assert not panel.inputs.box.enabled
    host.wait_until(segmentations)
    return panel._run._worker.pid


def test_apply_on_a_real_case(host, panel, real_case):
    volumes = {name: host.load_volume(real_case[name], name) for name in panel.inputs.selectors}
    choose(panel, volumes)
    apply(host, panel)
    (ROOT / "test-output").mkdir(exist_ok=True)
    host.screenshot(ROOT / "test-output" / "real-case.png")

    [node] = segmentations()
    masks = [
        slicer.util.arrayFromSegmentBinaryLabelmap(node, segment, volumes["t1"])
        for segment in node.GetSegmentation().GetSegmentIDs()
    ]
    true = voxels(sitk.ReadImage(real_case["seg"]))
    assert dice(np.any(masks, axis=0), true != 0) >= 0.85
    assert dice(masks[2] != 0, true == 4) > 0.7
    assert f"enhancing tumour: {np.count_nonzero(masks[2]) / 1000:.1f} mL" in panel.status.text


def test_segments_overlays_legend_and_beta(host, panel, phantom, add_volumes):
    assert not panel.evidence.box.enabled
    choose(panel, add_volumes(phantom.images))
    apply(host, panel)
    (ROOT / "test-output").mkdir(exist_ok=True)
    host.screenshot(ROOT / "test-output" / "phantom.png")

    card, view, choice = (
        mmef.load_model("brain-glioma").card,
        host.views["Red"],
        panel.evidence.overlay_choice,
    )
    [node] = segmentations()
    pictures = {}
    for title in ("Epistemic", "Ignorance", "None"):
        choice.currentText = title
        pictures[title] = view.picture()
    for index, tissue in enumerate(card.classes[1:]):
        assert node.GetSegmentation().GetNthSegment(index).GetName() == tissue.name
        assert tissue.code[1] in node.GetSegmentation().GetNthSegment(index).GetTerminology()
        assert (np.abs(pictures["None"].astype(int) - tissue.colour).max(-1) < 3).sum() > 50
    assert not heat(pictures["None"]).any()
    for title in ("Epistemic", "Ignorance"):
        assert heat(pictures[title])[:, :420].sum() > 50
        assert heat(pictures[title])[:, -30:].sum() > 500, "no legend"
    assert (heat(pictures["Epistemic"]) != heat(pictures["Ignorance"])).any()

    table = panel.evidence.beta_table
    assert (table.rowCount, table.columnCount) == (4, 5)
    assert [table.item(1, 0).text(), table.item(1, 2).text()] == ["T1Gd", f"{card.beta[1][1]:.3f}"]


def test_apply_without_a_volume_says_so(host, panel):
    apply(host, panel)
    assert "No modality is given" in panel.status.text


def test_cancel_ends_the_worker_behind_its_launcher(host, panel, running):
    panel.cancel_button.click()
    assert (panel.status.text, segmentations()) == ("Cancelled.", [])
    host.wait_until(lambda: not is_running(running), seconds=10)


def test_closing_the_scene_cancels(host, panel, running):
    host.close_scene()
    assert panel.apply_button.visible
    host.wait_until(lambda: not is_running(running), seconds=10)


def test_the_module_outlives_its_worker(host, panel, running):
    os.kill(running, signal.SIGKILL)
    host.wait_until(lambda: panel.apply_button.visible)
    assert "worker process ended" in panel.status.text
    assert not segmentations()
    panel.samples.value = 2
    apply(host, panel)
    assert len(segmentations()) == 1


def test_a_model_from_a_file_with_its_input_deleted_in_mid_run(
    host, panel, model, images, add_volumes, tmp_path, monkeypatch
):
    path = tmp_path / "tiny.safetensors"
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *arguments: str(path))
    path.write_text("nonsense")
    panel.inputs.open_button.click()
    assert "not an MMEF model" in panel.status.text
    model.save(path)
    panel.inputs.open_button.click()
    assert list(panel.inputs.selectors) == ["a", "b", "c"]

    volumes = add_volumes(images)
    choose(panel, volumes)
    panel.apply_button.click()
    slicer.mrmlScene.RemoveNode(volumes["a"])
    host.wait_until(lambda: panel.apply_button.visible)
    assert "rim: " in panel.status.text


def test_the_interpreter_is_a_setting(host, panel, phantom, add_volumes):
    choose(panel, add_volumes({"flair": phantom.images["flair"]}))
    panel.samples.value = 2
    panel.interpreter.text = "/no/such/python"
    apply(host, panel)
    assert "/no/such/python cannot be started" in panel.status.text
    panel.interpreter.text = sys.executable
    apply(host, panel)
    assert len(segmentations()) == 1


def test_the_panel_follows_a_run_from_the_console(host, panel, segment, model, images, add_volumes):
    segment(model, add_volumes(images), samples=0)
    assert panel.evidence.overlay_choice.count == 3
    assert panel.evidence.overlay_choice.currentText == "Ignorance"


def test_the_stand_ins_are_as_strict_as_pythonqt(panel):
    with pytest.raises(AttributeError):
        panel.apply_button.enabeld = False
    with pytest.raises(TypeError):
        panel.apply_button.text()
    with pytest.raises(ValueError, match="no signal"):
        panel.apply_button.connect("clicked(int)", print)
