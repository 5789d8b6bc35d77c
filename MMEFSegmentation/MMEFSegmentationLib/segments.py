"""A Result's labels as a segmentation node."""

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from mmef.model.card import TissueClass
from mmef.result.result import Result
from MMEFSegmentationLib.volumes import Node, fill_volume

_TERMINOLOGY = "~".join(
    [
        "Segmentation category and type - DICOM master list",
        "SCT^49755003^Morphologically Altered Structure",
        "{type}",
        "^^",
        "Anatomic codes - DICOM master list",
        "^^",
        "^^",
    ]
)


def add_segmentation(result: Result, name: str) -> Node:
    """One segment for each tumour class, empty ones too, so that the user can fill them."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.15)
    node.GetDisplayNode().SetSliceIntersectionThickness(2)

    labelmap = _labelmap(result.segmentation)
    converter = slicer.vtkSegmentationConverter
    segmentation = node.GetSegmentation()
    segmentation.SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(),
        converter.SerializeImageGeometry(labelmap),
    )
    for tissue in result.card.classes[1:]:
        segment = _segment(tissue)
        segment.AddRepresentation(converter.GetBinaryLabelmapRepresentationName(), labelmap)
        segmentation.AddSegment(segment, f"MMEF_{tissue.label}")
    return node


def jump_to_tumour(result: Result) -> None:
    """Move the slice views to the tumour's centre in the slice that holds most of it."""
    image = result.segmentation
    labels = sitk.GetArrayViewFromImage(image)
    z = int((labels != 0).sum(axis=(1, 2)).argmax())
    if labels[z].any():
        centre = np.median(np.argwhere(labels[z]), axis=0)
        left, posterior, superior, _ = result.grid.affine @ [z, *centre, 1]
        slicer.modules.markups.logic().JumpSlicesToLocation(-left, -posterior, superior, False)


def _labelmap(image: sitk.Image) -> Node:
    """All segments share it, each by its own label value."""
    volume = slicer.vtkMRMLLabelMapVolumeNode()
    fill_volume(volume, image)
    ijk_to_ras, labelmap = vtk.vtkMatrix4x4(), slicer.vtkOrientedImageData()
    volume.GetIJKToRASMatrix(ijk_to_ras)
    labelmap.ShallowCopy(volume.GetImageData())
    labelmap.SetImageToWorldMatrix(ijk_to_ras)
    return labelmap


def _segment(tissue: TissueClass) -> Node:
    segment = slicer.vtkSegment()
    segment.SetName(tissue.name)
    segment.SetColor(*(part / 255 for part in tissue.colour))
    segment.SetLabelValue(tissue.label)
    if tissue.code:
        segment.SetTerminology(_TERMINOLOGY.format(type="^".join(tissue.code)))
    return segment
