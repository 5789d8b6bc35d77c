"""A folder or a file -> the image series in it, from headers alone."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mmef.dicom.series import Frame, Series, is_dicom, listed
from mmef.records import require

MAX_FILES = 100_000
CHOOSE = "Give the folder of one series, or add its number to the path, as in FOLDER#3."

_NOT_SCANS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(30|66|481)(\.|$)")
"""The SOP classes of parametric maps, segmentations and radiotherapy objects."""
_PROJECTIONS = {"LOCALIZER", "REPROJECTION", "PROJECTION IMAGE", "MIP"}
_SCOUT = re.compile(r"locali[sz]er|scout|topogram|^survey|3.?pl(ane)?.?loc", re.IGNORECASE)
"""MR scanners seldom mark their scouts in ImageType."""


def is_dicom_source(path: Path) -> bool:
    place, _ = _without_number(path)
    return place.is_dir() or (place.is_file() and is_dicom(place))


def find_series(path: Path) -> list[Series]:
    """Of one study. A path that ends in # and a number stands for that series alone."""
    place, number = _without_number(path)
    require(place.exists(), f"{place} does not exist. Check the path.")
    if place.name.upper() == "DICOMDIR" and place.is_file():
        place = place.parent
    found = series_in(_dicom_files(place))
    require(
        found,
        f"{place} is a folder with no DICOM image series. Give a series or a study, or a NIfTI, "
        "NRRD or MHA file."
        if place.is_dir()
        else f"{place} is not a 3D volume with a position for each slice. "
        "Give the folder of the whole series.",
    )
    for tag, plural in (("Patient", "patients"), ("StudyInstanceUID", "studies")):
        count = len({series.first.text(tag) for series in found})
        require(
            count == 1,
            f"{place} holds {count} {plural}: {listed(found)}. Give the folder of one study.",
        )
    chosen = [series for series in found if number in (None, series.number)]
    require(chosen, f"{place} has no series {number}, only {listed(found)}. Choose one of them.")
    return chosen


def only_series(path: Path) -> Series:
    found = find_series(path)
    require(len(found) == 1, f"{path} holds several series: {listed(found)}. {CHOOSE}")
    return found[0]


def series_in(files: Iterable[Path]) -> list[Series]:
    """Copies of a file count once. Single pictures are left out, as they are not volumes."""
    from mmef.dicom.headers import frames_of  # It loads pydicom.

    frames = {
        (*map(frame.text, ("SeriesInstanceUID", "SOPInstanceUID")), frame.index, *position): frame
        for path in files
        for frame in frames_of(path)
        if len(position := frame.numbers("ImagePositionPatient")) == 3 and _is_slice(frame)
    }
    stacks: dict[str, list[list[Frame]]] = {}
    for frame in frames.values():
        siblings = stacks.setdefault(frame.text("SeriesInstanceUID"), [])
        if stack := next((stack for stack in siblings if _are_alike(stack[0], frame)), None):
            stack.append(frame)
        else:
            siblings.append([frame])
    found = [_ordered(stack) for each in stacks.values() for stack in each if len(stack) > 1]
    return sorted(found, key=lambda series: (series.number, repr(series)))


def _without_number(path: Path) -> tuple[Path, int | None]:
    match = re.fullmatch(r"(.+)#(\d+)", str(path))
    return (Path(match[1]), int(match[2])) if match and not path.exists() else (path, None)


def _dicom_files(place: Path) -> list[Path]:
    files = []
    for path in _walk(place, set()):
        files.append(path)
        require(
            len(files) <= MAX_FILES,
            f"{place} holds over {MAX_FILES:,} files. Give the folder of one study.",
        )
    return list(filter(is_dicom, files))


def _walk(place: Path, seen: set[str]) -> Iterator[Path]:
    """Through links too, but never round in a circle."""
    if place.is_file():
        yield place
    elif place.is_dir() and (real := os.path.realpath(place)) not in seen:
        seen.add(real)
        for path in sorted(place.iterdir()) if os.access(place, os.R_OK) else ():
            yield from _walk(path, seen)


def _is_slice(frame: Frame) -> bool:
    orientation, spacing = frame.numbers("ImageOrientationPatient"), frame.numbers("PixelSpacing")
    return (
        (len(orientation), len(spacing)) == (6, 2)
        and frame.number("SamplesPerPixel", 1) == 1
        and not _NOT_SCANS.match(frame.text("SOPClassUID"))
        and not _PROJECTIONS & (frame.words("ImageType") | frame.words("SeriesType"))
        and not (frame.text("Modality") == "MR" and _SCOUT.search(frame.text("SeriesDescription")))
    )


def _are_alike(one: Frame, other: Frame) -> bool:
    return all(
        one.text(tag) == other.text(tag)
        or np.allclose(one.numbers(tag), other.numbers(tag), rtol=0, atol=1e-3)
        for tag in ("Rows", "Columns", "PixelSpacing", "ImageOrientationPatient")
    )


def _ordered(frames: list[Frame]) -> Series:
    normal = np.cross(*np.reshape(frames[0].numbers("ImageOrientationPatient"), (2, 3)))
    heights = np.array([frame.numbers("ImagePositionPatient") for frame in frames]) @ normal
    return Series(tuple(frames[index] for index in np.argsort(heights)))
