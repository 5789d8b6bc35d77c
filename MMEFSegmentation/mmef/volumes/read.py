"""Reading one 3D scalar volume."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mmef.dicom.find import is_dicom_source, only_series
from mmef.dicom.series import Series
from mmef.errors import InputError
from mmef.records import require
from mmef.volumes.grid import Grid
from mmef.volumes.nifti import check_nifti

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 2**30
"""Twice a head-to-toe CT of 512 × 512 × 2048."""
MAX_BYTES = 2**32
"""Of one image's voxels in memory."""


@dataclass(frozen=True)
class Channel:
    """One volume of a 4D file."""

    path: Path
    index: int
    named_in: Path | None = None
    """The file that says which volume is which."""


VolumeSource = str | os.PathLike[str] | sitk.Image | Series | Channel


def read_volume(source: VolumeSource, channel: int | None = None) -> sitk.Image:
    """Read a NIfTI, NRRD or MetaImage file or a DICOM series, or check an image in memory.

    A DICOM PET comes back in SUVbw. `channel` picks one volume of a 4D file.
    """
    if isinstance(source, sitk.Image):
        return _checked(source)
    if isinstance(source, Series):
        return _read_dicom(source)
    if isinstance(source, Channel):
        return _read_file(source.path, source.index)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A {type(source).__name__} has no geometry. Give a path or a SimpleITK image."
        )
    path = Path(source)
    return _read_dicom(only_series(path)) if holds_dicom(path) else _read_file(path, channel)


def header_grid(source: VolumeSource) -> Grid | None:
    """Without reading any voxel. None where only `read_volume` can tell."""
    if isinstance(source, Series):
        from mmef.dicom.layout import layout_of

        return layout_of(source).grid
    path = source.path if isinstance(source, Channel) else source
    if not isinstance(path, str | os.PathLike) or holds_dicom(Path(path)):
        return None
    with _opened(Path(path)) as header:
        if (axes := header.GetDimension()) < 3:
            return None
        direction = np.reshape(header.GetDirection(), (axes, axes))[:3, :3]
        geometry = (header.GetSize(), header.GetSpacing(), header.GetOrigin())
        size, spacing, origin = (each[:3] for each in geometry)
        return Grid(size, spacing, origin, tuple(direction.ravel().tolist()))


def read_labels(path: Path) -> sitk.Image:
    """A label file, which may be cropped to as little as one voxel."""
    return _read_file(path, None, least_side=1)


def holds_dicom(path: Path) -> bool:
    """Whether it is to be read as DICOM, as any folder is."""
    return path.is_dir() or (volume_stem(path.name) is None and is_dicom_source(path))


def count_volumes(path: Path) -> int:
    """From the header of a NIfTI, NRRD or MetaImage file."""
    with _opened(path) as reader:
        return math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents()


def _read_dicom(series: Series) -> sitk.Image:
    # Loaded this late so that `import mmef` needs no pydicom.
    from mmef.dicom.layout import layout_of
    from mmef.dicom.read import read_series

    layout = layout_of(series)
    for size in (layout.grid.size, (*layout.slice_shape[::-1], len(series.frames))):
        _check_layout(size, 1, repr(series))
    return read_series(series, layout)


def _read_file(path: Path, channel: int | None, least_side: int = 2) -> sitk.Image:
    with _opened(path) as reader:
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        # NRRD files keep their volumes as the components of a vector.
        is_vector = channel is not None and len(size) == 3 and channel < components > 1
        if is_vector:
            _check_layout((*size[:2], size[2] * components), 1, str(path))  # All are read.
            components = 1
        elif channel is not None:
            if len(size) != 4 or channel >= size[3]:
                raise InputError(f"{path} should be a 4D file with {channel + 1} volumes or more.")
            size = size[:3]
            reader.SetExtractIndex((0, 0, 0, channel))
            reader.SetExtractSize((*size, 0))
        _check_layout(size, components, str(path), least_side)
        one_voxel = sitk.Image([1, 1, 1], reader.GetPixelID(), reader.GetNumberOfComponents())
        needed = math.prod(size) * sitk.GetArrayViewFromImage(one_voxel).nbytes
        require(
            needed <= MAX_BYTES,
            f"{path} would take {needed / 2**30:.1f} GiB of memory, over the limit of "
            f"{MAX_BYTES // 2**30} GiB. Crop it, or save it with 16-bit voxels.",
        )
        if reader.HasMetaDataKey("nifti_type") and path.name.casefold().endswith(
            (".nii", ".nii.gz")
        ):
            check_nifti(path, reader)
        image = reader.Execute()
        image = sitk.VectorIndexSelectionCast(image, channel) if is_vector else image
        return _checked(image, least_side)


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """With the header read."""
    require(path.exists(), f"{path} does not exist. Check the path.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    if path.suffix.casefold() in (".mha", ".mhd"):
        reader.SetImageIO("MetaImageIO")  # By itself it knows only the lower-case suffixes.
    try:
        reader.ReadImageInformation()
        yield reader
    except RuntimeError as error:
        raise InputError(
            f"{path} is damaged or is not a NIfTI, NRRD or MHA volume. Export it again, under a "
            f"lower-case suffix. The reader said: {str(error).rpartition('ERROR:')[2].strip()}"
        ) from error


def _checked(image: sitk.Image, least_side: int = 2) -> sitk.Image:
    is_complex = "complex" in image.GetPixelIDTypeAsString()
    components = 2 if is_complex else image.GetNumberOfComponentsPerPixel()
    _check_layout(image.GetSize(), components, "The image", least_side)
    return image[:, :, :, 0] if image.GetDimension() == 4 else image


def _check_layout(size: tuple[int, ...], components: int, name: str, least_side: int = 2) -> None:
    extent = " × ".join(map(str, size))
    volumes = math.prod(size[3:]) * components
    if volumes > 1:
        raise InputError(
            f"{name} holds {volumes} values per voxel. Give each modality as its own 3D volume."
        )
    if len(size) not in (3, 4) or min(size[:3]) < least_side:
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
