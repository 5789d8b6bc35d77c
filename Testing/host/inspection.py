"""Looking at the scene and at pictures, by other means than the module's own."""

from pathlib import Path

import slicer


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def labels_in(segmentation, reference):
    read = slicer.util.arrayFromSegmentBinaryLabelmap
    ids = segmentation.GetSegmentation().GetSegmentIDs()
    return sum(int(each[5:]) * (read(segmentation, each, reference) != 0) for each in ids)


def heat(picture):
    """Which pixels run from red to yellow, as only an overlay and its legend do."""
    red, green, blue = picture.astype(int).transpose(2, 0, 1)
    return (red > blue + 70) & (red >= green)


def cells(table):
    """A table widget's text, by the titles of row and column."""
    return {
        (
            table.verticalHeaderItem(r).text(),
            table.horizontalHeaderItem(c).text().replace("\n", " "),
        ): table.item(r, c).text()
        for r in range(table.rowCount)
        for c in range(table.columnCount)
    }


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
