"""The choice of a model, and of a volume for each of its modalities."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from mmef.errors import InputError
from mmef.model.file import SUFFIX, Model, load_model, shipped_models
from MMEFSegmentationLib.panel.parts import Widget, add_section, paragraph
from MMEFSegmentationLib.volumes import Node


class InputsSection:
    def __init__(self, layout: Widget, report: Callable[[str], None]) -> None:
        self._report = report
        self._models = [load_model(name) for name in shipped_models()]
        self.box, self._form = add_section(layout, _("Inputs"))
        self.model_choice = qt.QComboBox()
        for model in self._models:
            self.model_choice.addItem(model.card.name)
        self.open_button = qt.QPushButton(_("Open a model file…"))
        row = qt.QHBoxLayout()
        row.addWidget(self.model_choice, 1)
        row.addWidget(self.open_button)
        self._form.addRow(_("Model:"), row)
        self.description = paragraph()
        self._form.addRow(self.description)
        self.selectors: dict[str, Widget] = {}
        self._rows: dict[str, tuple[Widget, Widget]] = {}

        self.model_choice.connect("currentIndexChanged(int)", self._show_model)
        self.open_button.connect("clicked()", self._open_model)
        self._show_model()

    @property
    def model(self) -> Model:
        return self._models[int(self.model_choice.currentIndex)]

    @property
    def volumes(self) -> dict[str, Node | None]:
        return {name: selector.currentNode() for name, selector in self.selectors.items()}

    def _show_model(self, _index: int = 0) -> None:
        """Rows are hidden rather than removed, so a choice survives a change of model."""
        card = self.model.card
        self.description.text = " ".join([card.description, card.valid_input, card.limits]).strip()
        for modality in card.modalities:
            if modality.name not in self._rows:
                self._rows[modality.name] = (paragraph(), _volume_selector())
                self._form.addRow(*self._rows[modality.name])
            self._rows[modality.name][0].text = f"{modality.display_name}:"
        for name, widgets in self._rows.items():
            for widget in widgets:
                widget.visible = name in card.modality_names
        self.selectors = {name: self._rows[name][1] for name in card.modality_names}

    def _open_model(self) -> None:
        path = qt.QFileDialog.getOpenFileName(self.box, _("Open a model file"), "", f"*{SUFFIX}")
        if not path:
            return
        try:
            self._models.append(load_model(path))
        except (InputError, OSError) as error:
            self._report(str(error))
            return
        self.model_choice.addItem(_("{name} (from a file)").format(name=self._models[-1].card.name))
        self.model_choice.currentIndex = len(self._models) - 1


def _volume_selector() -> Widget:
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
    selector.showChildNodeTypes = False
    selector.noneEnabled = True
    selector.addEnabled = False
    selector.removeEnabled = False
    selector.selectNodeUponCreation = False
    selector.toolTip = _("Leave it at None if you do not have this modality.")
    selector.setMRMLScene(slicer.mrmlScene)
    return selector
