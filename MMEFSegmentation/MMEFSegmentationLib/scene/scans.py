"""A volume node -> the image that a model takes: a PET from DICOM is converted to SUVbw."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer

from mmef.dicom.find import series_in
from mmef.dicom.match import check_kind
from mmef.dicom.series import Series
from mmef.dicom.suv import suv_factors
from mmef.model.card import Modality
from mmef.records import require
from MMEFSegmentationLib.scene.volumes import Node, image_of

HIGHEST_SUV = 1000
"""Even for a bladder. A PET in Bq/ml peaks higher."""
LOWEST_PEAK_SUV = 0.1
_RELOAD = "Load it again from the DICOM module."


def scan_of(node: Node, modality: Modality) -> sitk.Image:
    """A copy, where the views show it. The node is left as it is."""
    name, files = modality.name, _files(node)
    if files:
        kind = slicer.dicomDatabase.fileValue(str(files[0]), "0008,0060")
        check_kind(modality, kind, f"{name}: A DICOM {kind} series")
    if not modality.in_suv:
        return image_of(node)

    # PETDICOMExtension records the units when it converts. Slicer's own loader records none.
    units = (node.GetVoxelValueUnits() and node.GetVoxelValueUnits().GetCodeValue()) or ""
    if "SUV" in units:
        require("SUVbw" in units, f"{name} is in {units}. Load the PET as SUVbw, or in Bq/ml.")
        return image_of(node)
    voxels = slicer.util.arrayFromVolume(node)
    peak = float(np.fmax.reduce(voxels, axis=None))
    if not files:
        require(
            not (node.GetAttribute("DICOM.instanceUIDs") and peak > HIGHEST_SUV),
            f"{name} is not in SUV, and its files are not in the DICOM database. Import them.",
        )
        return image_of(node)

    found = series_in(files)
    require(len(found) == 1, f"{name} is not one series of parallel slices. {_RELOAD}")
    factors = _factors(found[0], files, name)
    # A volume that the user has converted keeps its tags. Twice converted, it would be all but 0.
    if factors.max() < 0.01 and peak * factors.max() < LOWEST_PEAK_SUV:
        return image_of(node)
    require(
        len(factors) in (1, len(voxels)),
        f"{name} was cropped or resampled, and each slice needs its own SUV factor. {_RELOAD}",
    )
    return image_of(node, voxels.astype(np.float32) * factors[:, None, None])


def _files(node: Node) -> list[Path]:
    """In the order of its slices. None unless all are there."""
    uids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    files = [Path(database.fileForInstance(uid)) for uid in uids] if database else []
    return files if all(map(Path.is_file, files)) else []


def _factors(series: Series, files: list[Path], name: str) -> np.ndarray:
    """For each slice of the node, or one for all. The loader has applied each file's slope."""
    factors = suv_factors(series)
    if len(series.paths) < len(series.frames):
        slopes = {frame.number("RescaleSlope") for frame in series.frames}
        require(
            len(slopes) == len(set(factors)) == 1,
            f"{name} is a multi-frame PET whose frames differ in scale, which Slicer does not "
            "apply. Segment its DICOM folder with `mmef segment`.",
        )
    if len(set(factors)) == 1:
        return np.array(factors[:1], np.float32)
    by_file = dict(zip(series.paths, factors, strict=True))
    return np.array([by_file[path] for path in files if path in by_file], np.float32)
