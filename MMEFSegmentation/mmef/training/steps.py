"""The training loop. Everything random in a step follows from its number, so resuming is exact."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import nn

from mmef.records import require
from mmef.training.cache import CachedCase
from mmef.training.optimiser import Optimiser
from mmef.training.patches import draw_batch, draw_modalities
from mmef.training.processes import Processes
from mmef.training.recipe import Recipe

Module = TypeVar("Module", bound=nn.Module)


class Steps(Generic[Module]):
    """Trains any module that turns a batch and a random generator into a loss."""

    def __init__(
        self,
        make_learner: Callable[[Recipe], Module],
        recipe: Recipe,
        processes: Processes,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.recipe, self.processes, self._clock = recipe, processes, clock
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.training.seed)
            self.learner = make_learner(recipe).to(processes.device)
        self.optimiser = Optimiser(self.learner, recipe.training)
        self.losses: list[float] = []
        self.seconds = 0.0

    @property
    def fraction_done(self) -> float:
        return self.recipe.training.fraction_done(len(self.losses), self.seconds)

    def run(self, cases: Sequence[CachedCase]) -> Iterator[int]:
        """Yield the number of each step once it is taken, until the budget is spent."""
        while self.fraction_done < 1:
            step, started = len(self.losses) + 1, self._clock()
            loss = self._backpropagate(cases, step)
            self.optimiser.step(self.recipe.training.fraction_done(step - 0.5, self.seconds))
            # Every process must reach the same verdict on the loss and on the time budget.
            shared = loss.new_tensor([loss, self._clock() - started])
            self.processes.average([shared])
            require(
                shared.isfinite().all(),
                f"The loss became {float(shared[0])} at step {step}. Lower 'learning_rate'.",
            )
            self.losses.append(float(shared[0]))
            self.seconds += float(shared[1])
            yield step

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "losses": self.losses,
            "seconds": self.seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.losses, self.seconds = state["losses"], state["seconds"]

    def _backpropagate(self, cases: Sequence[CachedCase], step: int) -> torch.Tensor:
        schedule, processes = self.recipe.training, self.processes
        modalities = draw_modalities(self.recipe, np.random.default_rng([schedule.seed, step]))
        rng = np.random.default_rng([schedule.seed, step, 1 + processes.rank])
        batch = draw_batch(cases, self.recipe, modalities, schedule.batch // processes.count, rng)
        generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
        loss: torch.Tensor = self.learner(batch.to(processes.device), generator)
        torch.autograd.backward(loss)
        processes.average([p.grad for p in self.learner.parameters() if p.grad is not None])
        return loss.detach()
