"""A stand-in for `slicer.ScriptedLoadableModule`: just the parts that a module relies on."""

import unittest


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        """The real one adds the developer's Reload and Test box."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        """The real one only notes the module's name."""


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass
