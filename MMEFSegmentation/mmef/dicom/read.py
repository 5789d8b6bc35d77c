"""A series -> an image: PET in SUVbw, and anything else as its rescale tags give it."""

import logging

import numpy as np
import SimpleITK as sitk

from mmef.dicom.headers import reading
from mmef.dicom.layout import Layout
from mmef.dicom.pixels import stored_values
from mmef.dicom.series import Frame, Series
from mmef.dicom.suv import suv_factors
from mmef.records import require

_SHORT = np.iinfo(np.int16)


def read_series(series: Series, layout: Layout) -> sitk.Image:
    if not layout.is_even:
        logging.getLogger(__name__).warning(
            "%s lacks a slice or is unevenly spaced. It was interpolated to %.2f mm.",
            *(series.title, layout.grid.spacing[2]),
        )
    return layout.grid.image(layout.regular(_slices(series, layout)))


def _slices(series: Series, layout: Layout) -> np.ndarray:
    frames = series.frames
    factors = suv_factors(series) if series.modality == "PT" else [1.0] * len(frames)
    scales = np.array([_rescale(series, frame) for frame in frames]) * np.c_[factors]
    whole = (scales == scales.round()).all() and series.modality != "PT"
    # Whole numbers take half the memory, which counts for a long CT.
    slices = np.empty((len(frames), *layout.slice_shape), np.int16 if whole else np.float32)
    path, stored = None, np.empty(0)
    for z in sorted(range(len(frames)), key=lambda z: str(frames[z].path)):
        if frames[z].path != path:
            stored = stored_values(path := frames[z].path)
        slope, intercept = scales[z].astype(np.float32)
        with reading(frames[z].path):
            values = stored[frames[z].index].astype(np.float32) * slope + intercept
            if slices.dtype == np.int16 and (
                values.min() < _SHORT.min or values.max() > _SHORT.max
            ):
                slices = slices.astype(np.float32)
            slices[z] = values
    return slices


def _rescale(series: Series, frame: Frame) -> tuple[float, float]:
    slope = frame.number("RescaleSlope", 0 if series.modality in ("CT", "PT") else 1)
    require(
        slope, f"{series} has no usable RescaleSlope, so its units are unknown. Export it again."
    )
    return slope, frame.number("RescaleIntercept")
