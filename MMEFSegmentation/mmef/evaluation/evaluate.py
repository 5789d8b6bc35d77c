"""`evaluate`: a model on labelled cases, with all of their modalities and with each subset."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmef.cases import find_cases
from mmef.cases.margins import check_margin, load_cut
from mmef.checks.refusal import Override
from mmef.errors import InputError
from mmef.evaluation.overlap import region_dice
from mmef.evaluation.scoring import ALL, Scores, mean_of_defined, score
from mmef.inference.segment import check_sampling, segment
from mmef.model.file import Model, ModelSource, load_model
from mmef.progress import Progress, silent

RESAMPLES = 2000
MAX_MODALITIES_FOR_ALL_SUBSETS = 5


@dataclass(frozen=True)
class Estimate:
    """A mean over cases, with its 95% bootstrap interval."""

    mean: float
    low: float
    high: float
    cases: int
    """Those in which the figure is defined."""

    @staticmethod
    def of(values: Sequence[float]) -> "Estimate":
        defined = np.array([value for value in values if not np.isnan(value)])
        low = high = float("nan")
        if len(defined) > 1:
            rng = np.random.default_rng(0)
            means = [rng.choice(defined, len(defined)).mean() for _ in range(RESAMPLES)]
            low, high = np.percentile(means, [2.5, 97.5]).tolist()
        return Estimate(mean_of_defined(list(values)), low, high, len(defined))


@dataclass(frozen=True)
class Evaluation:
    model: Model
    settings: dict[str, float]
    cases: dict[str, Scores]
    subsets: dict[tuple[str, ...], dict[str, dict[str, float]]]
    """Dice by subset of modalities, case and region."""

    @cached_property
    def summary(self) -> dict[str, dict[str, Estimate]]:
        """By region and figure."""
        tables = [scores.by_region for scores in self.cases.values()]
        return {
            region: {name: Estimate.of([table[region][name] for table in tables]) for name in row}
            for region, row in tables[0].items()
        }

    @cached_property
    def subset_summary(self) -> dict[tuple[str, ...], dict[str, Estimate]]:
        regions = (*self.model.card.scored_regions, ALL)
        return {
            subset: {r: Estimate.of([row[r] for row in by_case.values()]) for r in regions}
            for subset, by_case in self.subsets.items()
        }

    def recorded(self, title: str) -> Model:
        """A copy of the model whose card holds the main figures, under `title`."""
        summary, name = self.summary, f"{title} ({len(self.cases)} cases)"
        figures = {f"Dice {region}": row["dice"] for region, row in summary.items()}
        figures |= {"ECE": summary[ALL]["ece"]}
        by_subset = {"+".join(subset): row[ALL] for subset, row in self.subset_summary.items()}
        main, subsets = (
            {name: {key: round(each.mean, 3) for key, each in table.items() if each.cases}}
            for table in (figures, by_subset)
        )
        card = self.model.card
        return self.model.with_card(
            replace(card, accuracy=card.accuracy | main, subset_dice=card.subset_dice | subsets)
        )


def evaluate(
    model: ModelSource,
    data: str | os.PathLike[str],
    *,
    samples: int = 20,
    seed: int = 0,
    cut_margins: float = 0.0,
    device: str = "auto",
    override: Override = (),
    progress: Progress = silent,
) -> Evaluation:
    model = load_model(model)
    check_sampling(model, samples, seed)
    check_margin(cut_margins)
    cases = find_cases(data, model.card)
    scores = {}
    subsets: dict[tuple[str, ...], dict[str, dict[str, float]]] = {
        subset: {} for subset in _subsets(tuple(cases[0].images))
    }
    for index, case in enumerate(cases):
        progress(f"Case {index + 1} of {len(cases)}", index / len(cases))
        try:
            loaded = load_cut(case, cut_margins, seed)
            result = segment(
                model, loaded.images, samples=samples, seed=seed, device=device, override=override
            )
        except InputError as error:
            raise InputError(f"Case {case.name}: {error}") from error
        scores[case.name] = score(result, loaded.labels)
        for subset, by_case in subsets.items():
            segmentation = result.fuse(subset).segmentation
            by_case[case.name] = region_dice(segmentation, loaded.labels, model.card)
    settings = {"samples": samples, "seed": seed, "cut_margins": cut_margins}
    return Evaluation(model, settings, scores, subsets)


def _subsets(names: tuple[str, ...]) -> list[tuple[str, ...]]:
    """All of them, or with many modalities: all together, all but one, and each alone."""
    count = len(names)
    sizes = (
        range(count, 0, -1) if count <= MAX_MODALITIES_FOR_ALL_SUBSETS else (count, count - 1, 1)
    )
    return [subset for size in sizes for subset in itertools.combinations(names, size)]
