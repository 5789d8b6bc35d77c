"""The models at hand: the shipped ones, and those that were used since Slicer started."""

from mmef.errors import InputError
from mmef.model.file import Model, load_model, shipped_models
from mmef.result.result import Result

_used: dict[str, Model] = {}


def remember(model: Model) -> None:
    _used[model.sha256] = model


def model_of(result: Result) -> Model:
    """The one that made it, or else today's shipped model of that name."""
    if model := _used.get(result.run.model_sha256):
        return model
    if result.card.name in shipped_models():
        return load_model(result.card.name)
    raise InputError(f"The model {result.card.name} is not at hand. Open its file first.")
