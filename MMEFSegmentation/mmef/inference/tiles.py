"""Cutting a large volume into tiles that fit in memory."""

import itertools

import numpy as np

from mmef.volumes.box import Box


def tile_cores(box: Box, reach: int, budget: int) -> list[Box]:
    """Boxes that partition `box`, each within `budget` voxels once grown by `reach`.

    A core is never made thinner than its margin: that would cost much time and save little.
    """
    shape, counts = np.array(box.shape), np.ones(3, int)
    while np.minimum(shape, shape / counts + reach * np.minimum(counts - 1, 2)).prod() > budget:
        axis = (shape / counts).argmax()
        if shape[axis] / (counts[axis] + 1) < reach:
            break
        counts[axis] += 1
    cuts = [
        itertools.pairwise(np.linspace(start, stop, count + 1).round())
        for start, stop, count in zip(box.start, box.stop, counts, strict=True)
    ]
    return [Box.between(*np.transpose(spans)) for spans in itertools.product(*cuts)]
