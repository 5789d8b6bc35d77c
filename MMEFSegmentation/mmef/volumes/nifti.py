"""Two cases in which ITK's NIfTI reader gives wrong voxels without a word."""

import gzip
import hashlib
import math
import zlib
from pathlib import Path

import SimpleITK as sitk

from mmef.errors import InputError
from mmef.records import require
from mmef.storage import checksum


def check_nifti(path: Path, header: sitk.ImageFileReader) -> None:
    """It pads a file that was cut short, and it reads the voxels of x.nii when given x.nii.gz."""
    needed = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    needed += int(float(header.GetMetaData("vox_offset")))
    damaged = f"{path} is damaged or was cut short. Copy it again."
    if path.suffix.casefold() != ".gz":
        require(path.stat().st_size >= needed, damaged)
        return

    namesake, digest = path.with_suffix(""), hashlib.sha256()
    compare = namesake.is_file()
    try:
        with gzip.open(path) as content:
            while block := content.read(2**22):
                if compare:
                    digest.update(block)
            require(content.tell() >= needed, damaged)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(damaged) from error
    require(
        not compare or digest.hexdigest() == checksum(namesake),
        f"{path} cannot be read while a different {namesake.name} lies beside it. Rename either.",
    )
