"""The little that differs between NumPy and torch."""

import sys
from typing import Any

import numpy as np

Array = Any
"""A NumPy array or a torch tensor. Naming the latter's type would load torch."""


def library(array: Array) -> Any:
    """The module whose functions work on `array`."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else np


def like(values: Any, array: Array) -> Array:
    """`values` in the library, type and device of `array`, keeping any gradient."""
    if library(array) is np:
        return np.asarray(values, array.dtype)
    return library(array).as_tensor(values, dtype=array.dtype, device=array.device)
