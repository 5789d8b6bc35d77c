"""The series that a result came from, and its headers as highdicom needs them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom

from mmef.dicom.find import find_series
from mmef.dicom.headers import reading
from mmef.dicom.layout import SLACK, layout_of
from mmef.dicom.match import pick_series
from mmef.dicom.series import Series, listed
from mmef.errors import InputError
from mmef.records import require
from mmef.result.result import Result
from mmef.volumes.grid import Grid

_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
"""They must be present, but anonymisers remove them."""


def original_series(result: Result, path: Path) -> Series:
    """That of the first modality that is there, known by its voxels' positions and its UID.

    Mere overlap would not do: every patient lies at about the same coordinates.
    """
    study = find_series(path)
    for name, opinion in result.opinions.items():
        if fitting := [series for series in study if _holds(series, opinion.input_grid)]:
            if (record := result.run.inputs.get(name)) and record.series_sha256:
                fitting = [each for each in fitting if each.uid_sha256 == record.series_sha256]
                require(
                    fitting,
                    "The result was made from another series with the same geometry, perhaps of "
                    "another patient. Give the series that was segmented.",
                )
            return pick_series(result.card, result.card.modality(name), fitting)
    raise InputError(
        f"The result does not lie on the voxels of {listed(study)}. "
        "Give the series that was segmented, and do not resample it beforehand."
    )


def source_headers(series: Series) -> Sequence[pydicom.Dataset]:
    """Completed in memory only."""
    headers = []
    for path in series.paths:
        with reading(path):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            header.decode()
        for keyword in ("StudyInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
            require(header.get(keyword), f"{series} has no {keyword} to refer to. Export it again.")
        for keyword in _MAY_BE_EMPTY:
            setattr(header, keyword, header.get(keyword))
        headers.append(header)

    # highdicom wants exactly one orientation and pixel size, where scanners state one per slice.
    for header in headers:
        if frames := header.get("PerFrameFunctionalGroupsSequence"):
            header.SharedFunctionalGroupsSequence = header.get(
                "SharedFunctionalGroupsSequence"
            ) or [pydicom.Dataset()]
            for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence"):
                if keyword in frames[0]:
                    header.SharedFunctionalGroupsSequence[0].add(frames[0][keyword])
        else:
            header.ImageOrientationPatient = headers[0].ImageOrientationPatient
            header.SliceThickness = header.get("SliceThickness") or 1
    return headers


def _holds(series: Series, grid: Grid) -> bool:
    """Whether `grid` is a box of the series' voxels, in any axis order."""
    try:
        whole = layout_of(series).grid
    except InputError:  # It could not have been segmented.
        return False
    mapping = whole.indices_from(grid)[:3]
    drift = np.abs(mapping - mapping.round()) @ [*grid.box.shape, 1]
    return (
        drift.max() <= SLACK
        and np.abs(mapping[:, :3].round()).sum() == 3
        and whole.overlap(grid).voxels == grid.box.voxels
    )
