import numpy as np
import pytest

import mmef
from support import with_chances


@pytest.fixture(scope="session")
def judged(calibrated_model, images):
    return mmef.segment(calibrated_model, images, samples=4)


@pytest.fixture(scope="session")
def staged(judged):
    """Two modalities on 2 mm voxels, with one finding of each kind in a known place."""
    rims = np.full((2, 40, 40, 40), 0.01)
    rims[:, 5:15, 5:15, 5:15] = 0.99  # A lesion,
    rims[:, 15:17, 5:15, 5:15] = 0.47  # whose upper edge is in doubt.
    rims[:, 30:33, 30:33, 30:33] = 0.4  # Just not segmented.
    rims[:, 5:9, 30:34, 30:34] = np.reshape([0.96, 0.002], (2, 1, 1, 1))  # Contested.
    return with_chances(judged, *(np.stack([1 - rim, rim, 0 * rim]) for rim in rims))
