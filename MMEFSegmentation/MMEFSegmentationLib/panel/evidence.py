"""The latest result: its overlay switch and its β table."""

import qt
from slicer.i18n import tr as _

from mmef.model.card import BETA_MEANING
from mmef.result.scales import MAP_SCALES
from MMEFSegmentationLib.panel.parts import Widget, add_section, paragraph
from MMEFSegmentationLib.result_nodes import ResultNodes


class EvidenceSection:
    def __init__(self, layout: Widget) -> None:
        self._nodes: ResultNodes | None = None
        self._overlays: list[str | None] = []
        self.box, form = add_section(layout, _("Evidence"))
        self.overlay_choice = qt.QComboBox()
        form.addRow(_("Overlay:"), self.overlay_choice)
        self.meaning = paragraph()
        form.addRow(self.meaning)
        self.beta_table = qt.QTableWidget()
        self.beta_table.editTriggers = qt.QAbstractItemView.NoEditTriggers
        self.beta_table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.beta_table.verticalHeader().visible = False
        form.addRow(paragraph(_("Reliability β. {meaning}").format(meaning=BETA_MEANING)))
        form.addRow(self.beta_table)
        self.overlay_choice.connect("currentIndexChanged(int)", self._switch_overlay)

    def show(self, nodes: ResultNodes | None) -> None:
        self._nodes = nodes
        self.box.enabled = nodes is not None
        self._overlays = [None, *(nodes.maps if nodes else ())]
        self.overlay_choice.blockSignals(True)  # This follows the views, and must not change them.
        self.overlay_choice.clear()
        for name in self._overlays:
            self.overlay_choice.addItem(MAP_SCALES[name].title if name else _("None"))
        self.overlay_choice.currentIndex = self._overlays.index(nodes.overlay if nodes else None)
        self.overlay_choice.blockSignals(False)
        self._explain_overlay()

        header, *rows = nodes.beta_cells if nodes else [[]]
        self.beta_table.columnCount = len(header)
        self.beta_table.rowCount = len(rows)
        self.beta_table.setHorizontalHeaderLabels(header)
        for r, row in enumerate(rows):
            for c, text in enumerate(row):
                self.beta_table.setItem(r, c, qt.QTableWidgetItem(text))

    def _switch_overlay(self, index: int) -> None:
        if self._nodes:
            self._nodes.show_overlay(self._overlays[index])
        self._explain_overlay()

    def _explain_overlay(self) -> None:
        name = self._overlays[self.overlay_choice.currentIndex]
        text = _("Where it is bright: {meaning} Where it is not, the result can still be wrong.")
        self.meaning.text = text.format(meaning=MAP_SCALES[name].meaning) if name else ""
