import json
from dataclasses import asdict, replace

import pytest
import safetensors.numpy

import mmef
from mmef import InputError
from mmef.model.card import TissueClass
from mmef.training.recipe import load_recipe
from support import CARD


def rewritten(model, path, **header):
    header = {"format_version": 1, "card": asdict(model.card)} | header
    weights = safetensors.numpy.load(model.content)
    safetensors.numpy.save_file(weights, path, {"mmef": json.dumps(header)})
    return path


def test_a_model_survives_its_file(model, tmp_path):
    model.save(tmp_path / "mine.safetensors")
    loaded = mmef.load_model(tmp_path / "mine.safetensors")
    assert (loaded.card, loaded.sha256) == (model.card, model.sha256)


def test_bad_files_are_named(model, images, tmp_path):
    with pytest.raises(InputError, match="one of: brain-glioma, sarcoma-petct"):
        mmef.load_model("brain")
    with pytest.raises(InputError, match="not an MMEF model"):
        mmef.load_model(__file__)
    with pytest.raises(InputError, match="format version 99"):
        mmef.load_model(rewritten(model, tmp_path / "new", format_version=99))
    with pytest.raises(InputError, match="β must be"):
        mmef.load_model(rewritten(model, tmp_path / "beta", card=asdict(CARD)))
    (tmp_path / "short").write_bytes(model.content[:-100])
    with pytest.raises(InputError, match="damaged"):
        mmef.segment(tmp_path / "short", images)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"classes": tuple(TissueClass(f"c{k}", k) for k in range(9))}, "2 to 8 classes"),
        ({"classes": CARD.classes[::-1]}, "background"),
        ({"modalities": CARD.modalities * 2}, "share a name"),
        ({"regions": {"all": (2, 3)}}, "Region all"),
        ({"name": "../up"}, "model name"),
    ],
)
def test_a_card_must_make_sense(changes, cause):
    with pytest.raises(InputError, match=cause):
        replace(CARD, **changes)


@pytest.mark.parametrize("name", mmef.shipped_models())
def test_a_shipped_model_is_small_described_and_true_to_its_recipe(name):
    model = mmef.load_model(name)
    assert len(model.content) <= 8_000_000
    assert "doi" in model.card.training_data or "arXiv" in model.card.training_data
    assert any("test" in title.casefold() for title in model.card.accuracy)
    assert (
        replace(model.card, beta=(), accuracy={}, subset_dice={}, training_data="")
        == load_recipe(name).model
    )
