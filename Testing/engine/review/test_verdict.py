import numpy as np
import pytest

import mmef
from mmef.review.contours import VolumeRange
from mmef.review.wording import remarks, verdict_line
from support import reference_of, with_chances


def two_blocks(judged, sure=0.99):
    chances = np.zeros((3, 20, 20, 20))
    chances[1, 2:8, 2:8, 2:8] = chances[2, 12:18, 2:8, 2:8] = sure
    chances[0] = 1 - chances.sum(0)
    return with_chances(judged, chances)


def test_a_sure_result_raises_no_flag_and_is_not_called_correct(judged):
    result = two_blocks(judged)
    assert result.expected_dice == pytest.approx(1 / 1.01, abs=1e-3)
    assert not result.refer
    assert verdict_line(result) == "No flag raised. Expected Dice 0.99."
    assert remarks(result.verdict) == [
        "It was segmented without b, c.",
        "No flag does not mean that the result is correct.",
    ]


def test_an_unsure_result_is_referred_with_reasons(judged):
    result = two_blocks(judged, sure=0.55)
    assert result.refer
    assert result.verdict.reasons[:2] == (
        "The expected Dice is 0.69, under the limit of 0.80.",
        "The outline of the rim is unsure (expected Dice 0.69).",
    )


def test_finding_nothing_is_never_confident(judged):
    labels = np.zeros((20, 20, 20), int)
    nothing = reference_of(judged, labels)
    assert (nothing.expected_dice, nothing.refer) == (0, True)
    labels[2:8, 2:8, 2:8] = 2
    assert "No core was found" in reference_of(judged, labels).verdict.reasons[0]


def test_what_calibration_does_not_cover_is_referred(judged, result):
    assert "by hand" in two_blocks(judged).fuse(trust={"a": 0.99}).verdict.reasons[0]
    assert (result.expected_dice, result.refer) == (None, True)
    assert mmef.volume_ranges(result) == {}


def test_samples_count_only_for_the_fusion_that_they_describe(calibrated_model, images, judged):
    unsampled = mmef.Result(judged.card, judged.run, judged.opinions, {})
    assert judged.expected_dice != unsampled.expected_dice
    assert judged.fuse(["a", "b"]).expected_dice == unsampled.fuse(["a", "b"]).expected_dice


def test_the_verdict_survives_its_folder(judged, tmp_path):
    judged.save(tmp_path)
    assert mmef.load_result(tmp_path).verdict == judged.verdict


def test_the_range_lies_between_the_contours(staged):
    ranges = mmef.volume_ranges(staged)
    assert vars(ranges["rim"]) == pytest.approx({"low_ml": 8, "found_ml": 8, "high_ml": 9.816})
    assert ranges["core"] == VolumeRange(0, 0, 0)
