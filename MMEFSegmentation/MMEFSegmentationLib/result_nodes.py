"""A Result in the scene: a segmentation node that refers to its overlays and its β table."""

import json
from dataclasses import asdict, dataclass

import slicer
import vtk

from mmef.result.result import Result
from mmef.result.scales import MAP_SCALES
from MMEFSegmentationLib.overlays import add_overlay, show_overlay
from MMEFSegmentationLib.segments import add_segmentation
from MMEFSegmentationLib.volumes import Node

FORMAT_VERSION = "1"
RESULT_SHOWN_EVENT = vtk.vtkCommand.UserEvent + 7713
"""Of the scene, so that the panel also learns of runs from the console."""
_VERSION = "MMEF.FormatVersion"
_RECORD = "MMEF.Record"
_BETA_ROLE = "MMEF.beta"
_MAP_ROLE = "MMEF.map.{name}"


@dataclass(frozen=True)
class ResultNodes:
    """All its state is in the scene, so it is saved with it, and follows what the user deletes."""

    segmentation: Node

    @staticmethod
    def add(result: Result, source: Node | None) -> "ResultNodes":
        """`source` is the volume whose grid the result has, if it is still in the scene."""
        node = add_segmentation(result, f"MMEF {result.card.name}")
        if source:
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), source.GetID())
        for name in result.maps:
            node.SetNodeReferenceID(_MAP_ROLE.format(name=name), add_overlay(result, name).GetID())
        node.SetNodeReferenceID(_BETA_ROLE, _add_beta_table(result).GetID())
        record = {"model": result.card.name, "modalities": result.modalities, **asdict(result.run)}
        node.SetAttribute(_RECORD, json.dumps(record))
        node.SetAttribute(_VERSION, FORMAT_VERSION)
        return ResultNodes(node)

    @staticmethod
    def in_scene() -> "list[ResultNodes]":
        """Oldest first."""
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        return [
            ResultNodes(node) for node in nodes if node.GetAttribute(_VERSION) == FORMAT_VERSION
        ]

    @property
    def maps(self) -> dict[str, Node]:
        roles = {name: _MAP_ROLE.format(name=name) for name in MAP_SCALES}
        return {
            n: node for n, r in roles.items() if (node := self.segmentation.GetNodeReference(r))
        }

    @property
    def beta_table(self) -> Node | None:
        return self.segmentation.GetNodeReference(_BETA_ROLE)

    @property
    def beta_cells(self) -> list[list[str]]:
        """The β table's text, header first."""
        if not (table := self.beta_table):
            return [[]]
        columns, rows = range(table.GetNumberOfColumns()), range(table.GetNumberOfRows())
        header = [table.GetColumnName(column) for column in columns]
        return [header, *([table.GetCellText(row, column) for column in columns] for row in rows)]

    @property
    def overlay(self) -> str | None:
        """The map that the slice views show."""
        views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        shown = {view.GetForegroundVolumeID() for view in views}
        return next((name for name, node in self.maps.items() if node.GetID() in shown), None)

    def show(self) -> None:
        """Show this result alone, on its source volume, under one of its maps."""
        for each in ResultNodes.in_scene():
            each.segmentation.SetDisplayVisibility(each == self)
        role = self.segmentation.GetReferenceImageGeometryReferenceRole()
        if source := self.segmentation.GetNodeReference(role):
            slicer.util.setSliceViewerLayers(background=source)
        self.show_overlay("epistemic" if "epistemic" in self.maps else "ignorance")

    def show_overlay(self, name: str | None) -> None:
        show_overlay(self.maps.get(name) if name else None)


def _add_beta_table(result: Result) -> Node:
    scene = slicer.mrmlScene
    table = scene.AddNewNodeByClass(
        "vtkMRMLTableNode", scene.GenerateUniqueName("MMEF reliability")
    )
    table.SetUseColumnTitleAsColumnHeader(True)
    for title in ("Modality", *result.card.class_names):
        table.AddColumn().SetName(title)
    for name, betas in zip(result.modalities, result.beta, strict=True):
        row = table.AddEmptyRow()
        cells = (result.card.modality(name).display_name, *(f"{beta:.3f}" for beta in betas))
        for column, text in enumerate(cells):
            table.SetCellText(row, column, text)
    table.SetLocked(True)
    return table
