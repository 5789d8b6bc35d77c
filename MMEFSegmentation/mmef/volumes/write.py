"""Writing one volume, and noticing when the disk did not take it."""

import os
from pathlib import Path

import SimpleITK as sitk

_NIFTI_HEADER_BYTES = 352


def write_volume(image: sitk.Image, path: Path) -> None:
    """As its suffix says: .nii.gz, or a format whose writer reports its own failures."""
    failure = OSError(f"A volume could not be written to {path.parent}. Check for a full disk.")
    try:
        sitk.WriteImage(image, path)
    except RuntimeError as error:
        raise failure from error
    if path.name.endswith(".nii.gz"):
        # On a full disk, ITK leaves a NIfTI file cut short without an error.
        size = _NIFTI_HEADER_BYTES + sitk.GetArrayViewFromImage(image).nbytes
        if _gzip_trailer(path) != size % 2**32:
            raise failure


def _gzip_trailer(path: Path) -> int:
    """A whole file ends in the length of its content."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 4, 0))
        return int.from_bytes(file.read(), "little")
