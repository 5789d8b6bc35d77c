"""The reviewed cases of a cohort as a data set for `mmef train` and `mmef calibrate`."""

import os
import tempfile
from collections.abc import Generator
from pathlib import Path

import SimpleITK as sitk

from mmef.cases import LoadedCase
from mmef.cohort.entry import Entry
from mmef.cohort.folder import Cohort
from mmef.errors import InputError
from mmef.records import require
from mmef.result.destination import DRAFT_PREFIX, REVIEWED
from mmef.storage import check_writable, nearest_existing, write_csv
from mmef.volumes.grid import Grid
from mmef.volumes.read import read_volume

TABLE = "cases.csv"
_CREDIT = (
    "These cases are model-labelled by {model}, and were then marked as reviewed in MMEF.\n"
    "Labels that began as a model's output flatter that model when it is measured on them.\n"
)


def export_reviewed(cohort: Cohort, destination: str | os.PathLike[str]) -> int:
    """Into a new or empty folder. Returns the number of cases."""
    return len(list(exporting(cohort, destination)))


def exporting(cohort: Cohort, destination: str | os.PathLike[str]) -> Generator[float, None, None]:
    """Yields the share that is done after each case. Closing it leaves nothing behind."""
    folder = Path(destination)
    entries = [entry for entry in cohort.entries.values() if entry.status == "reviewed"]
    require(entries, "No case is reviewed yet. Mark some as done in the worklist.")
    check_writable(folder)
    require(not any(folder.glob("[!.]*")), f"{folder} is not empty. Choose a new folder.")
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=nearest_existing(folder)) as name:
        draft, rows = Path(name), []
        for entry in entries:
            try:
                case = _labelled(cohort, entry)
            except InputError as error:
                raise InputError(f"Case {entry.name}: {error}") from error
            case.save(draft / entry.case.folder)
            files = {each: f"./{entry.case.folder}/{each}.nii.gz" for each in (*case.images, "seg")}
            rows.append({"case": entry.case.folder, "patient": entry.case.patient} | files)
            yield len(rows) / len(entries)
        write_csv(draft / TABLE, rows)
        (draft / "README.txt").write_text(_CREDIT.format(model=cohort.model_name), encoding="utf-8")
        folder.mkdir(parents=True, exist_ok=True)
        for path in list(draft.iterdir()):
            path.replace(folder / path.name)


def _labelled(cohort: Cohort, entry: Entry) -> LoadedCase:
    """As the model saw it. The labels say nothing of what lies outside a region of interest."""
    inputs, result, images = entry.case.inputs, cohort.result(entry.name), {}
    mask = read_volume(inputs.mask) != 0 if inputs.mask else None
    for name, image in cohort.images(entry.name, result).items():
        if roi := result.run.roi:
            image = image[Grid.of(image).overlap(roi).slices[::-1]]
        if mask is not None:
            inside = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
            image = sitk.Mask(image, inside)
        images[name] = Grid.of(image).image(sitk.GetArrayViewFromImage(image))  # Without tags.
    return LoadedCase(images, read_volume(entry.folder / REVIEWED))
