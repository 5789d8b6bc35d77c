"""The processes that share a training run: one, or as many as `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

from mmef.inference.device import Device
from mmef.records import require

PATIENCE = timedelta(hours=12)
"""The others wait while the leader prepares or validates a whole data set."""


class Processes:
    def __init__(self, device: Device, batch: int) -> None:
        self.count = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0))
        self.leads = self.rank == 0
        require(
            batch % self.count == 0,
            f"A batch of {batch} cannot be shared by {self.count} processes. Change either number.",
        )
        own_gpu = device.is_cuda and self.count > 1
        self.device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if own_gpu else device.name)

    def __enter__(self) -> "Processes":
        if self.count > 1:
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            distributed.init_process_group(timeout=PATIENCE)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.count > 1:
            distributed.destroy_process_group()

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The others enter the block once the leader has left it."""
        if not self.leads:
            self.wait_for_all()
        yield
        if self.leads:
            self.wait_for_all()

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over all processes."""
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.count
            distributed.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))
