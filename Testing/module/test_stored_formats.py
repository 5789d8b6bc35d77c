"""What each released version wrote must still open. Never replace these files: add a folder.

They were made from `tiny_model` and `tiny_images`, and hold no real case.
"""

import json

import numpy as np
import pytest
import slicer

import mmef
from host.inspection import labels_in, segmentations
from support import ROOT, tiny_images, voxels

VERSIONS = pytest.mark.parametrize("folder", sorted((ROOT / "Testing" / "stored").iterdir()))


@VERSIONS
def test_the_model_still_gives_the_stored_result(folder):
    stored = mmef.load_result(folder / "result")
    written = json.loads((folder / "result" / "result.json").read_bytes())
    assert stored.volumes_ml == pytest.approx(written["volumes_ml"])
    images = tiny_images((10, 12, 10), 2.0) | {"c": None}
    fresh = mmef.segment(folder / "model.safetensors", images, samples=2, device="cpu")
    for name, image in fresh.maps.items():
        np.testing.assert_allclose(voxels(stored.maps[name]), voxels(image), atol=1e-3)


@VERSIONS
def test_the_scene_opens_and_fuses_again(host, panel, folder):
    from MMEFSegmentation import MMEFSegmentationLogic

    assert slicer.mrmlScene.ReadFromMRB(str(folder / "scene.mrb"), False)
    [nodes] = MMEFSegmentationLogic().results()
    assert panel.trust.rows["b"][1].value == 50
    nodes.fuse()
    [node] = segmentations()
    expected = voxels(mmef.load_result(folder / "result").segmentation)
    np.testing.assert_array_equal(labels_in(node, nodes.source), expected)
