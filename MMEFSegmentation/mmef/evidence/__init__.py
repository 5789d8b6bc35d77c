"""The mathematics, written once for NumPy arrays and torch tensors.

A mass function is an array (K + 1, ...): a mass for each class, then m(Θ).
"""

from mmef.evidence.fusion import Fused, discount, fuse, fused_probability, vacuous
from mmef.evidence.prototypes import prototype_masses
from mmef.evidence.spread import SampleSpread

__all__ = [
    "Fused",
    "SampleSpread",
    "discount",
    "fuse",
    "fused_probability",
    "prototype_masses",
    "vacuous",
]
