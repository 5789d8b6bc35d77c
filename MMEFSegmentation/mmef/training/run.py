"""One run in its folder: checkpoints, validation, and the best model so far."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel

from mmef.cases.margins import load_cut
from mmef.checks.refusal import ALL
from mmef.evaluation.overlap import region_dice
from mmef.inference.segment import segment
from mmef.model.expectations import Expectations
from mmef.model.file import SUFFIX, Model
from mmef.progress import Progress
from mmef.records import from_plain, require
from mmef.storage import check_format_version, replacing_file, write_csv
from mmef.training.cache import CachedCase
from mmef.training.curves import draw_curves
from mmef.training.learner import Learner
from mmef.training.processes import Processes
from mmef.training.recipe import Recipe
from mmef.training.splits import Split
from mmef.training.steps import Steps

FORMAT_VERSION = 1
CHECKPOINT_EVERY = 50
AVERAGE_FROM = 0.5
"""From this share of the budget on, the weights are averaged. Few cases are overfitted late."""


class TrainingRun:
    def __init__(
        self,
        recipe: Recipe,
        split: Split,
        folder: Path,
        processes: Processes,
        start: Model | None,
        data_fingerprint: str,
    ) -> None:
        self.recipe, self.split, self.folder, self.leads = recipe, split, folder, processes.leads
        self.model_path = folder / f"{recipe.model.name}{SUFFIX}"
        self.validations: list[dict[str, float]] = []
        self._steps = Steps(Learner, recipe, processes)
        self._average = AveragedModel(self._steps.learner, use_buffers=True)
        self._fine_tuning = start is not None
        self._checkpoint_path = folder / "checkpoint.pt"
        self._identity = {
            "recipe": json.dumps(asdict(recipe)),
            "set of cases": repr([data_fingerprint, [case.name for case in split.validation]]),
            "starting model": start.sha256 if start else "",
            "number of processes": processes.count,
        }
        if self._checkpoint_path.exists():
            self._resume()
            return
        for path in (self.model_path, folder / "history.csv", folder / "plan.json"):
            require(not path.exists(), f"{path} would be lost. Choose another output folder.")
        if start:
            self._steps.learner.start_from(start)

    def train(self, cache: Sequence[CachedCase], progress: Progress) -> None:
        steps = self._steps
        if self.leads and not steps.losses:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._checkpoint()
            self._write_plan()
            if self._fine_tuning and not self.validations:  # So the outcome is never worse.
                self._validate()
        for step in steps.run(cache):
            if self.leads and steps.fraction_done >= AVERAGE_FROM:
                self._average.update_parameters(steps.learner)
            validating = step % self.recipe.training.validate_every == 0 or steps.fraction_done >= 1
            if self.leads and validating:
                progress("Validating", steps.fraction_done)
                self._validate()
            if self.leads and (validating or step % CHECKPOINT_EVERY == 0):
                self._checkpoint()
            progress("Training", steps.fraction_done)

    def _validate(self) -> None:
        losses, rows = self._steps.losses, self.validations
        best = max(
            (row.get(key, -1) for row in rows for key in ("dice_mean", "averaged")), default=-1
        )
        dice, averaged = self._keep_if_best(self._steps.learner, best), {}
        if self._average.n_averaged > 1:
            learner = cast(Learner, self._average.module)
            averaged["averaged"] = self._keep_if_best(learner, max(best, dice["mean"]))["mean"]
        recent = losses[int(self.validations[-1]["step"]) :] if self.validations else losses
        self.validations.append(
            {
                "step": len(losses),
                "minutes": round(self._steps.seconds / 60, 2),
                "loss": float(np.mean(recent)) if recent else float("nan"),
                **{f"dice_{name}": value for name, value in dice.items()},
                **averaged,
            }
        )
        write_csv(self.folder / "history.csv", self.validations)
        draw_curves(losses, self.validations, self.folder / "curves.png")

    def _keep_if_best(self, learner: Learner, best: float) -> dict[str, float]:
        """Returns its mean Dice on the validation cases, by region."""
        model, device, scores = learner.model(), str(self._steps.processes.device), []
        for case in self.split.validation:
            loaded = load_cut(case, self.recipe.training.cut_margins)
            result = segment(model, loaded.images, samples=0, device=device, override=ALL)
            scores.append(region_dice(result.segmentation, loaded.labels, model.card))
        dice = {name: round(float(np.mean([row[name] for row in scores])), 4) for name in scores[0]}
        if dice["mean"] >= best:
            title = f"Dice on {len(scores)} validation cases, without sampling"
            learner.model({title: dice}).save(self.model_path)
        return dice

    def _write_plan(self) -> None:
        plan = {
            "model": asdict(self.recipe.model),
            "training": asdict(self.recipe.training),
            "validation_cases": [case.name for case in self.split.validation],
        }
        (self.folder / "plan.json").write_text(json.dumps(plan, indent=2) + "\n")

    def _checkpoint(self) -> None:
        state = {
            "format_version": FORMAT_VERSION,
            "identity": self._identity,
            "steps": self._steps.state_dict(),
            "average": self._average.state_dict(),
            "validations": self.validations,
        }
        with replacing_file(self._checkpoint_path) as draft:
            torch.save(state, draft)

    def _resume(self) -> None:
        state = torch.load(self._checkpoint_path, map_location="cpu", weights_only=True)
        check_format_version(state.get("format_version"), FORMAT_VERSION, self._checkpoint_path)
        for aspect, value in self._identity.items():
            stored = state["identity"][aspect]
            require(
                _essence(stored) == _essence(str(value)) if aspect == "recipe" else stored == value,
                f"{self.folder} holds a run with another {aspect}. Choose another output folder.",
            )
        self._steps.load_state_dict(state["steps"])
        self._average.load_state_dict(state["average"])
        self.validations = state["validations"]


def _essence(recipe_json: str) -> Recipe:
    """With defaults for the entries of later releases, and without what no step depends on."""
    recipe = from_plain(Recipe, json.loads(recipe_json))
    return replace(recipe, model=replace(recipe.model, expects=Expectations()))
