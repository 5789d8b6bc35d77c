import csv
from dataclasses import replace

import numpy as np
import pytest

import mmef
from mmef.calibration.examples import LEVELS, Example, Volumes
from mmef.calibration.fitting import fit_referral, risk_coverage
from mmef.calibration.gain import corrected_ml
from mmef.calibration.judging import coverage, figures, judge
from mmef.calibration.widening import CLEAN, variants_of
from mmef.cases import LoadedCase
from mmef.cli.main import main
from mmef.review.scores import dice_curve
from support import reference_of, voxels


def made_up(count, seed):
    """Dice follows a known curve of the score, and true volumes scatter far beyond the samples."""
    rng, examples = np.random.default_rng(seed), []
    for name, score in enumerate(np.exp(rng.uniform(-5, 0, count)).tolist()):
        dice = float(dice_curve(score, -0.5, 0.7) + rng.normal(0, 0.02))
        reach = 60 * (0.5 - LEVELS)
        volumes = Volumes(rng.normal(100, 10), 100 - reach, 100 + reach, (99.0, 101.0))
        scores = {"confidence": {"r": score}, "epistemic": {"r": rng.uniform()}}
        measures = ({"r": dice, "mean": dice}, scores, {"r": volumes}, {}, None)
        examples.append(Example(str(name), str(name), CLEAN, *measures))
    return examples


def test_a_fit_holds_on_other_cases_and_shows_up_a_useless_score():
    referral, others = fit_referral(made_up(200, 0), 20), made_up(400, 1)
    rule = referral.rules["confidence"]
    assert (rule.intercept, rule.slope) == pytest.approx((-0.5, 0.7), abs=0.05)
    good, useless = ([judge(each, referral, name) for each in others] for name in referral.rules)
    found = figures(others, good)
    assert min(found[name] for name in ("spearman", "poor_referred", "good_not_referred")) > 0.9
    assert found["aurc"] < 0.7 * figures(others, useless)["aurc"]
    assert coverage(others, good) == pytest.approx({"calibrated": 0.8, "raw": 0.06}, abs=0.06)


def test_risk_against_coverage():
    risks = risk_coverage(np.array([0.5, 0.9, 0.5]), np.array([0.2, 1.0, 0.6]))
    assert risks == pytest.approx([0, 0.3, 0.4])


def test_the_gain_counts_only_errors_in_the_findings(result):
    labels = np.zeros((40, 40, 40), np.uint8)
    labels[2:22, 2:22, 2:22] = labels[33:35, 33:35, 33:35] = 2
    found = reference_of(result, labels)
    labels[33:35] = 0
    labels[38, 0, 0] = 2
    speck = min(mmef.find_findings(found), key=lambda each: each.volume_ml)
    top, by_chance, wrong = corrected_ml(found, [speck], found.grid.image(labels))
    assert (top, wrong) == pytest.approx((0.064, 0.072))
    assert by_chance < top / 4


def test_variants_are_seeded_and_spoilt(images, result):
    def contents(seed):
        made = variants_of(LoadedCase(images, result.segmentation), "one", 6, seed)
        return [b"".join(voxels(each).tobytes() for each in own.values()) for _, own in made]

    assert contents(0) == contents(0) != contents(1)
    clean, *spoilt = contents(0)
    assert len(spoilt) == 6
    assert clean not in spoilt


def test_the_command_stores_a_calibration_that_the_verdict_follows(
    model, images, result, tmp_path, capsys
):
    for index in range(3):
        shifted = result.grid.image(np.roll(voxels(result.segmentation), index, 0))
        LoadedCase(images, shifted).save(tmp_path / "data" / f"={index}")
    model.save(tmp_path / "model")

    def run(model, output, *options):
        paths = [f"--model={model}", f"--data={tmp_path}/data", f"--output={tmp_path / output}"]
        return main(["calibrate", *paths, "--samples=4", *options])

    def table(path):
        return list(csv.DictReader((tmp_path / path).read_text().splitlines()))

    assert run(tmp_path / "model", "none", "--check") == 2
    assert run(tmp_path / "model", "fit", "--variants=3") == 0
    assert len(table("fit/cases.csv")) == 12
    assert {"epistemic", "pairwise_dice"} < {row["score"] for row in table("fit/sweep.csv")}
    assert (tmp_path / "fit/report.html").read_text(encoding="utf-8").count("<img") == 2

    fitted = mmef.load_model(tmp_path / "fit/tiny.safetensors")
    assert replace(fitted.card, referral=None) == model.card
    assert run(fitted.path, "check", "--check") == 0
    row, found = table("check/cases.csv")[0], mmef.segment(fitted, images, samples=4)
    assert (row["case"], row["dice"], row["refer"]) == ("'=0", "1.0", str(found.refer))
    assert float(row["expected_dice"]) == pytest.approx(found.expected_dice, abs=1e-5)

    assert run(tmp_path / "model", "fit") == 2
    assert "would be lost" in capsys.readouterr().err
