"""Rigid registration, the remedy for misaligned images."""

import numpy as np
import SimpleITK as sitk

from mmef.volumes.grid import Grid
from mmef.volumes.prepare import Averaged

SEED = 1
"""SimpleITK takes 0 to mean the clock."""
METRIC_VOXELS = 20_000


def find_motion(fixed: Averaged, moving: Averaged, lattice: Grid) -> np.ndarray:
    """The 4 × 4 matrix that takes a position in `moving` to the same anatomy in `fixed`."""
    images = [lattice.cropped(each.box).image(each.values) for each in (fixed, moving)]
    transform = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(*images, sitk.Euler3DTransform())
    )
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # Threads would add up the metric in a varying order.
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, METRIC_VOXELS / fixed.box.voxels), SEED)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.02, 100, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform)
    method.Execute(*images)
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0, 0, 0))
    return np.linalg.inv(matrix)
