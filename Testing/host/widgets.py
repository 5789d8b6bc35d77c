"""Stand-ins for the CTK and MRML widgets in use, with the property names of their headers."""

from PySide6.QtCore import Property
from PySide6.QtWidgets import QComboBox, QGroupBox, QHBoxLayout, QWidget


def _stored(kind, name, default):
    def write(self, value):
        self.__dict__[f"_{name}"] = value

    return Property(kind, lambda self: self.__dict__.get(f"_{name}", default), write)


class CollapsibleButton(QGroupBox):
    text = Property(str, QGroupBox.title, QGroupBox.setTitle)
    collapsed = _stored(bool, "collapsed", False)


class NodeComboBox(QWidget):
    """Like the real one, it is not a QComboBox, and has none of that class's methods."""

    nodeTypes = _stored(list, "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)
    selectNodeUponCreation = _stored(bool, "selectNodeUponCreation", True)

    def __init__(self):
        super().__init__()
        self._scene = self._node = None
        self._box = QComboBox()
        self._box.addItem("None")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        self._scene = scene

    def setCurrentNode(self, node):
        """As in the real one, a node that is not on offer selects nothing."""
        on_offer = node and any(
            node.IsA(kind) if self.showChildNodeTypes else node.GetClassName() == kind
            for kind in self.nodeTypes
        )
        self._node = node if on_offer else None
        self._box.setItemText(0, node.GetName() if on_offer else "None")

    def currentNode(self):
        return self._node if self._node and self._scene.IsNodePresent(self._node) else None
