"""Reading one 3D scalar volume."""

import math
import os
from pathlib import Path

import SimpleITK as sitk

from mmef.errors import InputError
from mmef.volumes.nifti import check_nifti

VolumeSource = str | os.PathLike[str] | sitk.Image

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 2**30
"""Twice a head-to-toe CT of 512 × 512 × 2048."""


def read_volume(source: VolumeSource, channel: int | None = None) -> sitk.Image:
    """Read a NIfTI, NRRD or MetaImage file, or check an image that is already in memory.

    `channel` picks one volume of a 4D file.
    """
    if isinstance(source, sitk.Image):
        is_complex = "complex" in source.GetPixelIDTypeAsString()
        components = 2 if is_complex else source.GetNumberOfComponentsPerPixel()
        _check_layout(source.GetSize(), components, "The image")
        return source[:, :, :, 0] if source.GetDimension() == 4 else source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A {type(source).__name__} has no geometry. Give a path or a SimpleITK image."
        )

    path = Path(source)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a NIfTI, NRRD or MHA file.")
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    if path.suffix.casefold() in (".mha", ".mhd"):
        reader.SetImageIO("MetaImageIO")  # By itself it knows only the lower-case suffixes.
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if channel is not None:
            if len(size) != 4 or channel >= size[3]:
                raise InputError(f"{path} should be a 4D file with {channel + 1} volumes or more.")
            size = size[:3]
            reader.SetExtractIndex((0, 0, 0, channel))
            reader.SetExtractSize((*size, 0))
        _check_layout(size, reader.GetNumberOfComponents(), str(path))
        if reader.HasMetaDataKey("nifti_type") and path.name.casefold().endswith(
            (".nii", ".nii.gz")
        ):
            check_nifti(path, reader)
        return read_volume(reader.Execute())
    except RuntimeError as error:
        raise InputError(
            f"{path} is damaged or is not a NIfTI, NRRD or MHA volume. Export it again, under a "
            f"lower-case suffix. The reader said: {str(error).rpartition('ERROR:')[2].strip()}"
        ) from error


def _check_layout(size: tuple[int, ...], components: int, name: str) -> None:
    extent = " × ".join(map(str, size))
    volumes = math.prod(size[3:]) * components
    if volumes > 1:
        raise InputError(
            f"{name} holds {volumes} values per voxel. Give each modality as its own 3D volume."
        )
    if len(size) not in (3, 4) or min(size[:3]) < 2:
        raise InputError(f"{name} is not a 3D volume (size {extent}). Give the whole series.")
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"{name} has {extent} voxels, over the limit of {MAX_VOXELS:,}. Crop or downsample it."
        )


def volume_stem(file_name: str) -> str | None:
    """The name without its suffix. None for anything but a volume, and for hidden files."""
    for suffix in VOLUME_SUFFIXES:
        if file_name.casefold().endswith(suffix) and not file_name.startswith("."):
            return file_name[: -len(suffix)]
    return None
