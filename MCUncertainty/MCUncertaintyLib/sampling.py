"""Running the networks again on a result's own volumes, for other samples."""

from mmef.inference.segment import check_sampling
from mmef.model.file import ModelSource, load_model
from mmef.progress import Progress, silent
from mmef.records import require
from MMEFSegmentationLib.models import model_of
from MMEFSegmentationLib.run import Run, run_in_scene
from MMEFSegmentationLib.scene.result_nodes import ResultNodes


def sample_again(
    nodes: ResultNodes,
    samples: int,
    seed: int | None = None,
    model: ModelSource | None = None,
    progress: Progress = silent,
) -> Run | None:
    """None if the result already has these samples. Without a `seed`, it keeps its own."""
    result, run = nodes.result, nodes.result.run
    seed = run.seed if seed is None else seed
    if (samples, seed) == (run.samples, run.seed) and (result.sample_summary or not samples):
        return None
    model = load_model(model or model_of(result))
    check_sampling(model, samples, seed)
    require(
        (model.card.name, model.card.labels) == (result.card.name, result.card.labels),
        f"This result is of {result.card.name}. Give that model, or start from the volumes.",
    )
    mask = nodes.part("mask")
    require(
        nodes.inputs.keys() == result.opinions.keys() and (mask or not run.masked),
        "A volume or the mask of this result is no longer in the scene. Start from the volumes.",
    )
    return run_in_scene(
        model,
        nodes.inputs,
        samples=samples,
        seed=seed,
        # A run of format version 1 records neither its inputs nor its region.
        roi=run.roi if run.inputs else result.grid,
        mask=mask,
        mask_segment=nodes.setting("Mask").get("segment"),
        register=any(each.motion for each in run.inputs.values()),
        override=run.overrides,
        progress=progress,
        into=nodes,
    )
