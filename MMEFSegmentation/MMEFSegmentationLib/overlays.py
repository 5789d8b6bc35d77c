"""Maps as heat overlays, in the slice views' foreground layer."""

import numpy as np
import slicer

from mmef.result.result import Result
from mmef.result.scales import HEAT, MAP_SCALES
from MMEFSegmentationLib.volumes import Node, add_volume

OPACITY = 0.7
_COLOURS_NAME = "MMEF heat"


def add_overlay(result: Result, name: str) -> Node:
    """On the model's grid, which is small. The views interpolate it as they draw."""
    scale, grid = MAP_SCALES[name], result.model_grid
    node = add_volume(grid.image(scale.shown(result.map_on(name, grid))), f"MMEF {scale.legend}")
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colours().GetID())
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(scale.low, scale.high)
    display.SetThreshold(scale.low, 100)
    display.ApplyThresholdOn()

    # Slicer draws a volume's legend only in the views that show the volume.
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(node)
    legend.SetTitleText(scale.legend)
    legend.SetLabelFormat("%.2g")
    return node


def show_overlay(node: Node | None) -> None:
    slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=OPACITY)
    # Legends follow a change of layer by themselves only when it comes from the view's own menu.
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        legend.Modified()


def _colours() -> Node:
    """Slicer's own heat tables start at black, which would darken the anatomy like a lesion."""
    scene = slicer.mrmlScene
    if existing := scene.GetFirstNode(_COLOURS_NAME, "vtkMRMLColorTableNode"):
        return existing
    node = slicer.vtkMRMLColorTableNode()
    node.SetName(_COLOURS_NAME)
    node.SetTypeToUser()
    node.SetHideFromEditors(False)  # Otherwise it is not saved with the scene.
    node.SetNumberOfColors(256)
    for index, colour in enumerate(np.linspace(*HEAT, 256).tolist()):
        node.SetColor(index, str(index), *colour, 1.0)
    node.GetLookupTable().SetTableRange(0, 255)
    return scene.AddNode(node)
