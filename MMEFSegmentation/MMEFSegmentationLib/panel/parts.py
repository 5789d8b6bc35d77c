"""Widgets that several sections use."""

from typing import Any

import ctk
import qt

Widget = Any


def add_section(layout: Widget, title: str) -> tuple[Widget, Widget]:
    """A collapsible box, and the form inside it."""
    box = ctk.ctkCollapsibleButton()
    box.text = title
    layout.addWidget(box)
    return box, qt.QFormLayout(box)


def paragraph(text: str = "") -> Widget:
    label = qt.QLabel(text)
    label.wordWrap = True
    label.textFormat = qt.Qt.PlainText  # It shows model cards and file names, which are not markup.
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return label
