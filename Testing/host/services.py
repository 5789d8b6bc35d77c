"""Stand-ins for other modules of the application. They only note what they are asked."""

import sys
from types import ModuleType, SimpleNamespace

import slicer


class Services:
    def __init__(self):
        self.samples, self.selected_module = {}, None
        self.edited = self.edited_on = None

    def registerCustomSampleDataSource(
        self, *, category, sampleName, uris, fileNames, thumbnailFileName, customDownloader
    ):
        self.samples[sampleName] = lambda: customDownloader(SimpleNamespace(uris=uris))

    def selectModule(self, module):
        self.selected_module = module

    def setSegmentationNode(self, node):
        self.edited = node

    def setSourceVolumeNode(self, node):
        self.edited_on = node
        slicer.util.setSliceViewerLayers(background=node, foreground=None)  # As the real one may.


def install_services():
    services = Services()
    sys.modules["SampleData"] = ModuleType("SampleData")
    sys.modules["SampleData"].SampleDataLogic = services
    slicer.util.selectModule = services.selectModule
    representation = SimpleNamespace(self=lambda: SimpleNamespace(editor=services))
    slicer.modules.segmenteditor = SimpleNamespace(widgetRepresentation=lambda: representation)
    return services
