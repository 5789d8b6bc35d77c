import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import mmef
from support import voxels


def labels_in_scene(nodes, reference):
    read = slicer.util.arrayFromSegmentBinaryLabelmap
    return sum(
        label * (read(nodes.segmentation, f"MMEF_{label}", reference) != 0) for label in (2, 5)
    )


def test_the_console_gives_the_engine_s_result(host, segment, model, images, tmp_path):
    turned = {name: sitk.DICOMOrient(image, "ASR") for name, image in images.items()}
    volumes = {}
    for name, image in turned.items():
        sitk.WriteImage(image, tmp_path / f"{name}.nrrd")
        volumes[name] = host.load_volume(tmp_path / f"{name}.nrrd", name)
    result, nodes = segment(model, volumes, samples=3, seed=7)

    expected = mmef.segment(model, turned, samples=3, seed=7)
    back = sitk.Resample(result.segmentation, turned["a"], interpolator=sitk.sitkNearestNeighbor)
    assert (voxels(back) == voxels(expected.segmentation)).mean() > 0.9999
    np.testing.assert_array_equal(labels_in_scene(nodes, volumes["a"]), voxels(result.segmentation))
    epistemic = result.map_on("epistemic", result.model_grid)
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(nodes.maps["epistemic"]), epistemic)


@pytest.mark.parametrize("linear", [True, False])
def test_a_parent_transform_is_honoured(segment, model, images, add_volumes, linear):
    """The volume lies 8 mm off, and its transform brings it back."""
    image = sitk.DICOMOrient(images["a"], "SRA")
    volume = add_volumes({"a": image})["a"]
    expected = segment(model, {"a": volume}, samples=0).result.segmentation
    origin = tuple(np.add(volume.GetOrigin(), (8, 0, 0)))
    volume.SetOrigin(origin)
    if linear:
        shift = vtk.vtkTransform()
        shift.Translate(-8, 0, 0)
    else:
        shift, here, there = vtk.vtkThinPlateSplineTransform(), vtk.vtkPoints(), vtk.vtkPoints()
        for point in (*(50 * np.eye(3)), (-30, -30, -30)):
            here.InsertNextPoint(point)
            there.InsertNextPoint(np.subtract(point, (8, 0, 0)))
        shift.SetBasisToR()
        shift.SetSourceLandmarks(here)
        shift.SetTargetLandmarks(there)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(shift)
    volume.SetAndObserveTransformNodeID(transform.GetID())

    found = segment(model, {"a": volume}, samples=0).result.segmentation
    found = sitk.Resample(found, expected, interpolator=sitk.sitkNearestNeighbor)
    assert (voxels(found) == voxels(expected)).mean() > 0.999
    assert volume.GetOrigin() == origin
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(volume), voxels(image))


def test_a_second_run_leaves_the_first_alone(segment, model, images, add_volumes):
    volumes = add_volumes(images)
    first = segment(model, volumes, samples=0)
    second = segment(model, {"b": volumes["b"]}, samples=0)
    kept = labels_in_scene(first.nodes, volumes["a"])
    np.testing.assert_array_equal(kept, voxels(first.result.segmentation))
    assert [each.nodes.segmentation.GetDisplayVisibility() for each in (first, second)] == [0, 1]


def test_a_saved_scene_reopens_with_its_evidence(
    host, panel, segment, model, images, add_volumes, tmp_path
):
    from MMEFSegmentationLib.result_nodes import ResultNodes

    result, nodes = segment(model, add_volumes(images), samples=2)
    beta, path = nodes.beta_cells, str(tmp_path / "scene.mrb")
    assert slicer.mrmlScene.WriteToMRB(path)
    host.close_scene()
    assert not panel.evidence.box.enabled
    assert slicer.mrmlScene.ReadFromMRB(path, False)

    [nodes] = ResultNodes.in_scene()
    labels = labels_in_scene(nodes, slicer.util.getNode("a*"))
    np.testing.assert_array_equal(labels, voxels(result.segmentation))
    assert (list(nodes.maps), nodes.beta_cells) == (list(result.maps), beta)
    assert nodes.maps["conflict"].GetDisplayNode().GetColorNode().GetNumberOfColors() == 256
    assert panel.evidence.overlay_choice.count == 7


def test_unusable_nodes_are_named_by_modality(segment, model):
    for kind, cause in [
        ("ScalarVolume", "b is an empty"),
        ("LabelMapVolume", "label map"),
        ("Model", "scalar volume"),
    ]:
        node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", "Mustermann")
        with pytest.raises(mmef.InputError, match=cause) as error:
            segment(model, {"b": node})
        assert "Mustermann" not in str(error.value)
