"""The MMEFSegmentation module: choose inputs, run, see the evidence."""

from collections.abc import Mapping
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from mmef.model.file import ModelSource
from mmef.phantoms import brain_phantom
from MMEFSegmentationLib.panel import Panel
from MMEFSegmentationLib.run import Outcome, SceneRun
from MMEFSegmentationLib.volumes import Node, add_volume


class MMEFSegmentation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MMEF Segmentation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.contributors = ["The MMEF contributors"]
        parent.helpText = _(
            "Segments a tumour on co-registered MRI or PET/CT volumes, and shows where the model "
            "is ignorant or the modalities conflict. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The methods are those of Huang, Ruan, Decazes and Denoeux (arXiv 2309.05919) "
            "and of Seedat (arXiv 2007.03995)."
        )


class MMEFSegmentationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.panel = Panel(self.layout)

    def cleanup(self) -> None:
        self.panel.close()


class MMEFSegmentationLogic(ScriptedLoadableModuleLogic):
    def segment(
        self,
        model: ModelSource,
        volumes: Mapping[str, Node | None],
        *,
        samples: int = 20,
        seed: int = 0,
        device: str = "auto",
    ) -> Outcome:
        """Segment volume nodes and wait. Returns the Result and its nodes, and opens no dialog."""
        return SceneRun(model, volumes, samples=samples, seed=seed, device=device).wait()


class MMEFSegmentationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_phantom()

    def test_phantom(self) -> None:
        """Leaves the rest of the scene alone."""
        phantom = brain_phantom()
        volumes = {
            name: add_volume(image, f"Phantom {name}") for name, image in phantom.images.items()
        }
        result, nodes = MMEFSegmentationLogic().segment("brain-glioma", volumes, samples=4)
        self.assertGreater(result.volumes_ml["enhancing tumour"], 1)
        self.assertIs(nodes.segmentation.GetScene(), slicer.mrmlScene)
        self.assertEqual(set(nodes.maps), set(result.maps))
