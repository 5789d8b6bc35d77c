"""Small models and images that many tests share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from mmef.cases import LoadedCase
from mmef.model.card import Architecture, Card, Modality, TissueClass
from mmef.phantoms.shapes import centred_grid, radius, texture
from mmef.training.learner import Learner
from mmef.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"

CARD = Card(
    name="tiny",
    modalities=(
        Modality("a", "robust", aliases=("alpha",), masked=True),
        Modality("b", "robust", masked=True),
        Modality("c", "log"),
    ),
    classes=(TissueClass("background", 0), TissueClass("rim", 2), TissueClass("core", 5)),
    spacing=(2.0, 2.0, 2.0),
    architecture=Architecture(widths=(4, 8, 8), dropout=0.2),
)

RECIPE = """
[model]
name = "balls"
spacing = [2.0, 2.0, 2.0]
architecture = { widths = [8, 8, 8] }
modalities = [{ name = "a", normalisation = "robust" }, { name = "b", normalisation = "robust" }]
classes = [{ name = "background", label = 0 }, { name = "ball", label = 1 }]

[training]
steps = 60
batch = 2
patch = 16
learning_rate = 0.02
validate_every = 30
"""


def tiny_model(**changes):
    """Untrained, with a head strong enough that every class appears."""
    torch.manual_seed(1)
    learner = Learner(Recipe(replace(CARD, **changes)))
    with torch.no_grad():
        learner.beta_logits.normal_(1.5, 1)
        for name, weight in learner.named_parameters():
            if name.endswith("head.weight"):
                weight.normal_(0, 1.5)
    return learner.model()


def tiny_images(size=(40, 44, 36), spacing=1.0):
    grid, rng = centred_grid(size, (spacing,) * 3), np.random.default_rng(0)
    inside = radius(grid, (0, 0, 0), np.multiply(size, 0.45 * spacing)) < 1
    return {name: grid.image((6 + texture(grid, 3, rng)) * inside) for name in "abc"}


def ball_case(seed):
    grid, rng = centred_grid((24, 24, 24), (2.0, 2.0, 2.0)), np.random.default_rng(seed)
    ball = radius(grid, rng.uniform(-8, 8, 3), rng.uniform(9, 12, 3)) < 1
    images = {
        name: grid.image(100 + 5 * texture(grid, 2, rng) + np.float32(contrast) * ball)
        for name, contrast in (("a", 40), ("b", -25))
    }
    return LoadedCase(images, grid.image(ball.astype(np.uint8)))


def voxels(image):
    return sitk.GetArrayFromImage(image)
