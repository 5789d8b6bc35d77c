"""When the GPU fills: smaller tiles, and then the CPU."""

from collections.abc import Callable
from typing import TypeVar

import torch

from mmef.inference.device import Device
from mmef.inference.sampling import CPU_BUDGET, CUDA_BUDGET, Budget, Sampler
from mmef.model.file import Model
from mmef.volumes.prepare import Scan

Outcome = TypeVar("Outcome")

SMALL_CUDA_BUDGET = Budget(tile=1_000_000, decoded=1_000_000, chunk=200_000)


def with_fallback(
    job: Callable[[Sampler], Outcome], model: Model, scans: dict[str, Scan], device: Device
) -> Outcome:
    if device.is_cuda:
        for budget in (CUDA_BUDGET, SMALL_CUDA_BUDGET):
            try:
                return job(Sampler(model, scans, device, budget))
            except torch.OutOfMemoryError:
                pass  # The traceback holds the tensors, so they are freed only after this block.
            torch.cuda.empty_cache()
        device = Device("cpu", "the GPU ran out of memory, even with small tiles")
    return job(Sampler(model, scans, device, CPU_BUDGET))
