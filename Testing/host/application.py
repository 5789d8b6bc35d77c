"""The stand-in application: it installs `qt`, `ctk` and `slicer.app`, and opens the module."""

import importlib
import os
import shlex
import sys
import time
from types import ModuleType, SimpleNamespace

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")

import numpy as np
import slicer
import slicer.util
from PIL import Image, ImageQt
from PySide6 import QtCore, QtWidgets

from host import scripted_module, widgets
from host.pythonqt import WrappedClass, unwrap
from host.scene import install_scene
from host.views import SliceView

VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
PANEL_WIDTH = 480


class Host:
    """One per process, as the scene is."""

    def __init__(self, home):
        self.qt_application = QtWidgets.QApplication([])
        self.slot_errors = []
        sys.excepthook = lambda kind, error, trace: self.slot_errors.append(error)
        _install_modules(home)
        _install_launcher(home)
        logic = install_scene(home)
        # The legend's displayable manager finds its view's layers at the end of a batch.
        slicer.mrmlScene.StartState(slicer.mrmlScene.BatchProcessState)
        self.views = {name: SliceView(logic, name, plane) for name, plane in VIEWS.items()}
        slicer.mrmlScene.EndState(slicer.mrmlScene.BatchProcessState)
        slicer.app = SimpleNamespace(
            applicationLogic=lambda: logic,
            startupEnvironment=QtCore.QProcessEnvironment.systemEnvironment,
        )

    def open_module(self):
        module = importlib.import_module("MMEFSegmentation")
        module.MMEFSegmentation(SimpleNamespace(path=module.__file__))
        self.window = sys.modules["qt"].QWidget()
        sys.modules["qt"].QVBoxLayout(self.window)
        widget = module.MMEFSegmentationWidget(self.window)
        widget.setup()
        self.window.show()
        return widget

    def load_volume(self, path, name):
        return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name, 0)

    def close_scene(self):
        slicer.mrmlScene.Clear(False)
        for view in self.views.values():
            view.reset()

    def wait_until(self, condition, seconds=180):
        """Run the event loop. An exception in a slot, which Qt would swallow, is raised here."""
        deadline = time.monotonic() + seconds
        while True:
            self.qt_application.processEvents()
            if self.slot_errors:
                raise self.slot_errors.pop()
            if condition():
                return
            if time.monotonic() > deadline:
                raise TimeoutError(f"Nothing happened in {seconds} s")
            time.sleep(0.005)

    def screenshot(self, path):
        """The panel beside the axial and coronal views."""
        views = [self.views["Red"], self.views["Green"]]
        for view in views:
            view.fit()
        slices = np.vstack([view.picture() for view in views])
        self.window.resize(PANEL_WIDTH, len(slices))
        self.qt_application.processEvents()
        panel = ImageQt.fromqpixmap(unwrap(self.window).grab())
        picture = Image.new("RGB", (panel.width + slices.shape[1], max(panel.height, len(slices))))
        picture.paste(panel)
        picture.paste(Image.fromarray(slices), (panel.width, 0))
        picture.save(path)


def _install_modules(home):
    qt, ctk, i18n = ModuleType("qt"), ModuleType("ctk"), ModuleType("slicer.i18n")
    for source in (QtCore, QtWidgets):
        for name in dir(source):
            if name.startswith("Q"):
                setattr(qt, name, WrappedClass(getattr(source, name)))
    settings = str(home / "Slicer.ini")
    qt.QSettings = lambda: QtCore.QSettings(settings, QtCore.QSettings.Format.IniFormat)
    ctk.ctkCollapsibleButton = WrappedClass(widgets.CollapsibleButton)
    slicer.qMRMLNodeComboBox = WrappedClass(widgets.NodeComboBox)
    i18n.tr, i18n.translate = (lambda text: text), (lambda context, text: text)
    sys.modules.update({"qt": qt, "ctk": ctk, "slicer.i18n": i18n})
    sys.modules["slicer.ScriptedLoadableModule"] = scripted_module


def _install_launcher(home):
    """Like the real PythonSlicer, it starts the interpreter as a child of its own."""
    launcher = home / "bin" / "PythonSlicer"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"
