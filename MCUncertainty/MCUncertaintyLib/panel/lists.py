"""A table from which one row is picked."""

from collections.abc import Callable, Sequence

import qt

from MMEFSegmentationLib.panel import parts
from MMEFSegmentationLib.panel.parts import Widget

Attempt = Callable[[Callable[[], object]], None]


def pick_list(lines: int) -> Widget:
    table = parts.text_table()
    table.selectionBehavior = qt.QAbstractItemView.SelectRows
    table.selectionMode = qt.QAbstractItemView.SingleSelection
    table.wordWrap = False
    table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Interactive)
    table.horizontalHeader().stretchLastSection = True
    table.setFixedHeight(table.verticalHeader().defaultSectionSize * (lines + 2))
    return table


def fill_pick_list(table: Widget, rows: Sequence[Sequence[str]], picked: int | None) -> None:
    parts.fill_cells(table, rows)
    table.resizeColumnsToContents()
    with parts.silenced(table):
        table.setCurrentCell(*((-1, -1) if picked is None else (picked, 0)))
