"""`calibrate`: fit referral and the volume range on labelled cases, and measure how they hold."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmef.calibration.examples import Example, example_of
from mmef.calibration.fitting import fit_referral
from mmef.calibration.judging import Judgement, figures, judge
from mmef.calibration.widening import CLEAN, variants_of
from mmef.cases import find_cases
from mmef.cases.margins import check_margin, load_cut
from mmef.checks.refusal import ALL, Override
from mmef.errors import InputError
from mmef.inference.segment import check_sampling, segment
from mmef.model.file import Model, ModelSource, load_model
from mmef.model.referral import SCORES, WITHOUT_SAMPLES, Referral
from mmef.progress import Progress, silent
from mmef.records import require

LEAST_PATIENTS = 3
WANTED_EXAMPLES = 100
MOST_VARIANTS = 12
FOLDS = 10
CLEAR_GAIN = 0.05
"""In AURC, for a score to take the place of the first. Less is chance, with so few cases."""


@dataclass(frozen=True)
class Calibrated:
    model: Model
    referral: Referral
    examples: list[Example]
    judgements: dict[str, list[Judgement]]
    """By score, for each example. Of a fit, they come from fits without that patient."""
    fitted: bool

    @property
    def score(self) -> str:
        return self.referral.score if self.referral.score in self.judgements else WITHOUT_SAMPLES


def calibrate(
    model: ModelSource,
    data: str | os.PathLike[str],
    *,
    samples: int = 20,
    seed: int = 0,
    variants: int | None = None,
    score: str | None = None,
    tau: float | None = None,
    cut_margins: float = 0.0,
    fit: bool = True,
    device: str = "auto",
    override: Override = (),
    progress: Progress = silent,
) -> Calibrated:
    """Without `fit`, the calibration that the model has is measured, and stays as it is."""
    model = load_model(model)
    check_sampling(model, samples, seed)
    offered = SCORES if samples else (WITHOUT_SAMPLES,)
    require(score in (None, *offered), f"The score must be one of: {', '.join(offered)}.")
    require(tau is None or 0 <= tau < np.inf, f"τ must be 0 or more. It is {tau}.")
    require(variants is None or 0 <= variants <= 100, "The variants must number from 0 to 100.")
    check_margin(cut_margins)
    stored = None if fit else model.card.referral
    require(fit or stored, f"{model.card.name} has no calibration to measure. Calibrate it first.")
    require(fit or (score, tau) == (None, None), "A score or τ can be chosen only when fitting.")
    cases = find_cases(data, model.card, alike=False)
    patients = sorted({case.patient for case in cases})
    require(
        not fit or len(patients) >= LEAST_PATIENTS,
        f"Calibration needs labelled cases of {LEAST_PATIENTS} patients or more, and {data} has "
        f"{len(patients)}. Add cases that the model was not trained on.",
    )
    if variants is None:
        variants = min(WANTED_EXAMPLES // len(cases), MOST_VARIANTS) if fit else 0

    examples: list[Example] = []
    for index, case in enumerate(cases):
        progress(f"Case {index + 1} of {len(cases)}", index / len(cases))
        try:
            loaded = load_cut(case, cut_margins, seed)
            for variant, images in variants_of(loaded, case.name, variants, seed):
                # A spoilt variant must run for its Dice to be known.
                passed_over = override if variant == CLEAN else ALL
                result = segment(
                    model, images, samples=samples, seed=seed, device=device, override=passed_over
                )
                examples.append(example_of(case, variant, result, loaded.labels))
        except InputError as error:
            raise InputError(f"Case {case.name}: {error}") from error

    referral = stored or fit_referral(examples, samples, tau)
    fold_of = {patient: index % FOLDS for index, patient in enumerate(patients)}
    held_out = {
        fold: stored or fit_referral(_outside(examples, fold_of, fold), samples, tau)
        for fold in set(fold_of.values())
    }
    judgements = {
        name: [judge(each, held_out[fold_of[each.patient]], name) for each in examples]
        for name in referral.rules
        if name in examples[0].scores
    }
    if fit:
        aurc = {name: figures(examples, each)["aurc"] for name, each in judgements.items()}
        aurc[referral.score] *= 1 - CLEAR_GAIN
        referral = replace(referral, score=score or min(aurc, key=aurc.__getitem__))
        model = model.with_card(replace(model.card, referral=referral))
    return Calibrated(model, referral, examples, judgements, fit)


def _outside(examples: Sequence[Example], fold_of: dict[str, int], fold: int) -> list[Example]:
    return [each for each in examples if fold_of[each.patient] != fold]
