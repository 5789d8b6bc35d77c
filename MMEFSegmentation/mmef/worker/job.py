"""One `mmef.segment` in a worker, in steps that are each short enough for a live window."""

import tempfile
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from mmef.checks.refusal import refusal_from
from mmef.errors import InputError
from mmef.model.file import SUFFIX, Model
from mmef.progress import Progress, silent
from mmef.result.folder import load_result
from mmef.result.result import Result
from mmef.worker.client import Worker, WorkerError
from mmef.worker.protocol import PREVIEW_FOLDER, RESULT_FOLDER, Request, Settings


def run_job(
    worker: Worker,
    model: Model,
    images: Iterable[tuple[str, sitk.Image]],
    settings: Settings,
    progress: Progress = silent,
    preview: Callable[[Result], None] | None = None,
    mask: sitk.Image | None = None,
) -> Generator[None, None, Result]:
    """Yields whenever the caller may do something else. Closing it cancels the run.

    `mask` stands in for `settings.mask` where there is no file yet.
    """
    # Only this user can read the folder, and its files are named after the modalities.
    with tempfile.TemporaryDirectory(prefix="mmef-", ignore_cleanup_errors=True) as name:
        folder, paths = Path(name), {}
        for modality, image in images:
            yield
            paths[modality] = str(folder / f"{model.card.modality(modality).name}.mha")
            sitk.WriteImage(_without_tags(image), paths[modality])
            yield
        if mask is not None:
            mask_path = str(folder / "_mask.mha")  # No modality can have this name.
            sitk.WriteImage(_without_tags(mask), mask_path)
            settings = replace(settings, mask=mask_path)
        model_path = folder / f"model{SUFFIX}"
        model.save(model_path)
        worker.submit(Request(str(model_path), paths, settings, preview is not None, name))
        try:
            yield from _follow(worker, folder, progress, preview)
        except InputError:
            raise  # The worker has answered, and stays warm.
        except BaseException:
            worker.stop()
            raise
        return load_result(folder / RESULT_FOLDER)


def _follow(
    worker: Worker, folder: Path, progress: Progress, preview: Callable[[Result], None] | None
) -> Generator[None, None, None]:
    while True:
        yield
        for event in worker.events():
            match event["event"]:
                case "progress":
                    progress(event["stage"], event["fraction"])
                case "preview" if preview:
                    first = load_result(folder / PREVIEW_FOLDER)
                    yield
                    preview(first)
                    yield
                case "refused":
                    raise refusal_from(event["message"])
                case "failed":
                    raise WorkerError(f"The run failed in the worker process.\n{event['message']}")
                case "done":
                    return


def _without_tags(image: sitk.Image) -> sitk.Image:
    """Tags can hold the patient's name, and the file would keep them."""
    image = sitk.Image(image)
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    return image
