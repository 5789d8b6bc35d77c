"""Volume nodes (RAS, perhaps under a transform) <-> SimpleITK images (LPS, in the world)."""

import itertools
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from mmef.records import require
from mmef.volumes.grid import Grid

Node = Any
"""An MRML node. Slicer's classes have no type stubs."""

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Between RAS and LPS, either way."""


def image_of(node: Node, modality: str) -> sitk.Image:
    """A copy of a volume as the views show it. Messages name the modality, never the patient."""
    require(
        isinstance(node, slicer.vtkMRMLScalarVolumeNode),
        f"{modality} must be a scalar volume node, and is a {type(node).__name__}.",
    )
    require(not node.IsA("vtkMRMLLabelMapVolumeNode"), f"{modality} is a label map. Choose a scan.")
    data = node.GetImageData()
    require(data and data.GetNumberOfPoints(), f"{modality} is an empty volume. Choose a scan.")
    require(
        data.GetPointData().GetScalars() and data.GetNumberOfScalarComponents() == 1,
        f"{modality} has several values per voxel. Choose a scalar volume.",
    )
    ijk_to_ras, to_world = vtk.vtkMatrix4x4(), vtk.vtkGeneralTransform()
    node.GetIJKToRASMatrix(ijk_to_ras)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), None, to_world
    )
    linear = vtk.vtkTransform()
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(to_world, linear):
        vtk.vtkMatrix4x4.Multiply4x4(linear.GetMatrix(), ijk_to_ras, ijk_to_ras)
    else:
        data = _warped(data, ijk_to_ras, to_world)

    matrix = _FLIP @ slicer.util.arrayFromVTKMatrix(ijk_to_ras)
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    grid = Grid(
        data.GetDimensions(),
        tuple(spacing.tolist()),
        tuple((matrix @ [*data.GetExtent()[::2], 1])[:3].tolist()),
        tuple((matrix[:3, :3] / spacing).ravel().tolist()),
    )
    return grid.image(vtk_to_numpy(data.GetPointData().GetScalars()).reshape(grid.box.shape))


def add_volume(image: sitk.Image, name: str) -> Node:
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", scene.GenerateUniqueName(name))
    fill_volume(node, image)
    node.CreateDefaultDisplayNodes()
    return node


def fill_volume(node: Node, image: sitk.Image) -> None:
    matrix = _FLIP @ Grid.of(image).affine[:, [2, 1, 0, 3]]
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix))
    slicer.util.updateVolumeFromArray(node, sitk.GetArrayViewFromImage(image))


def _warped(data: Any, ijk_to_ras: Any, to_world: Any) -> Any:
    """On the same voxel lattice. Slicer's own hardening would cut it to its old extent."""
    ras_to_ijk, warp = vtk.vtkMatrix4x4(), vtk.vtkGeneralTransform()
    vtk.vtkMatrix4x4.Invert(ijk_to_ras, ras_to_ijk)
    for step in (ras_to_ijk, to_world, ijk_to_ras):
        warp.Concatenate(step)
    probes = itertools.product(*(np.linspace(0, length - 1, 5) for length in data.GetDimensions()))
    landed = np.round([warp.TransformPoint(point) for point in probes]).astype(int)

    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(data)
    reslice.SetResliceTransform(warp.GetInverse())
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputScalarType(vtk.VTK_FLOAT)
    reslice.SetBackgroundLevel(float("nan"))  # No signal, whereas 0 HU would be water.
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(*np.ravel([landed.min(0), landed.max(0)], order="F").tolist())
    reslice.Update()
    return reslice.GetOutput()
