"""Stand-ins for the CTK and MRML widgets in use, with the property names of their headers."""

from PySide6.QtCore import Property, Signal
from PySide6.QtWidgets import QComboBox, QGroupBox, QHBoxLayout, QWidget


def _stored(kind, name, default):
    def write(self, value):
        self.__dict__[f"_{name}"] = value

    return Property(kind, lambda self: self.__dict__.get(f"_{name}", default), write)


class CollapsibleButton(QGroupBox):
    text = Property(str, QGroupBox.title, QGroupBox.setTitle)

    def _collapse(self, collapsed):
        self.setMaximumHeight(self.fontMetrics().height() + 4 if collapsed else 2**24 - 1)

    collapsed = Property(bool, lambda self: self.maximumHeight() < 100, _collapse)


class NodeComboBox(QWidget):
    """Like the real one, it is not a QComboBox, and has none of that class's methods."""

    currentNodeChanged = Signal(object)
    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)",)
    nodeTypes = _stored(list, "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)
    selectNodeUponCreation = _stored(bool, "selectNodeUponCreation", True)

    def __init__(self):
        super().__init__()
        self._node = None
        self._box = QComboBox()
        self._box.addItem("None")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        scene.AddObserver(scene.NodeRemovedEvent, self._drop_if_gone)
        scene.AddObserver(scene.EndCloseEvent, self._drop_if_gone)

    def _drop_if_gone(self, scene, event):
        if self._node and not scene.IsNodePresent(self._node):
            self.setCurrentNode(None)

    def setCurrentNode(self, node):
        """As in the real one, a node that is not on offer selects nothing."""
        on_offer = node and any(
            node.IsA(kind) if self.showChildNodeTypes else node.GetClassName() == kind
            for kind in self.nodeTypes
        )
        self._node = node if on_offer else None
        self._box.setItemText(0, node.GetName() if on_offer else "None")
        self.currentNodeChanged.emit(self._node)

    def currentNode(self):
        return self._node
