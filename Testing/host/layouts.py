"""A stand-in for the layout manager. The layout logic that reads the descriptions is real."""

import slicer

from host.views import SliceView, ThreeDView

USUAL = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
FOUR_UP = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView


class LayoutManager:
    __slots__ = ("_application", "_logic", "three_d", "views")

    def __init__(self, application):
        self._application, self.views = application, {}
        self._add_views(USUAL)
        self.three_d = ThreeDView(application)
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.setLayout(FOUR_UP)

    @property
    def layout(self):
        return self._logic.GetLayoutNode().GetViewArrangement()

    def layoutLogic(self):
        return self._logic

    def setLayout(self, layout):
        self._logic.GetLayoutNode().SetViewArrangement(layout)
        self._add_views({name: "Axial" for name in self._names() if name not in self.views})

    def shown(self, fit=False):
        views = [self.views[name] for name in self._names()]
        for view in views if fit else ():
            view.fit()
        return views + [self.three_d] * (self.layout == FOUR_UP)

    def _names(self):
        return [n.GetLayoutName() for n in self._logic.GetViewNodes() if n.IsA("vtkMRMLSliceNode")]

    def _add_views(self, orientations):
        # The legend's displayable manager finds its view's layers at the end of a batch.
        slicer.mrmlScene.StartState(slicer.mrmlScene.BatchProcessState)
        for name, orientation in orientations.items():
            self.views[name] = SliceView(self._application, name, orientation)
        slicer.mrmlScene.EndState(slicer.mrmlScene.BatchProcessState)
