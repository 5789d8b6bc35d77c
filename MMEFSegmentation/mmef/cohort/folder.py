"""A cohort's folder as a worklist. Nothing here loads torch."""

import os
from pathlib import Path

import SimpleITK as sitk

from mmef.cohort import ledger
from mmef.cohort.entry import Entry
from mmef.cohort.ledger import INDEX, RECEIPT, REPORT, SIGN_OFF, SUMMARY, Index, Receipt, SignOff
from mmef.errors import InputError
from mmef.records import require
from mmef.reports.cohort import write_cohort_report
from mmef.result.destination import REVIEWED
from mmef.result.folder import load_result
from mmef.result.measurements import region_volumes_ml
from mmef.result.result import Result
from mmef.review.decisions import Review
from mmef.storage import replacing_file, write_csv
from mmef.volumes.read import read_volume
from mmef.volumes.sampling import sampled_on
from mmef.volumes.write import write_volume


class Cohort:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        path = self.folder / INDEX
        require(path.is_file(), f"{folder} has no {INDEX}. Give the output folder of a batch run.")
        index = ledger.read(Index, path)
        self.model_name = index.model
        self.entries = {case.name: Entry.read(case, self.folder) for case in index.cases}

    def __repr__(self) -> str:
        return f"<Cohort of {self.tally}>"

    @property
    def tally(self) -> str:
        statuses = [entry.status for entry in self.entries.values()]
        flagged = sum(entry.status == "done" and entry.refer for entry in self.entries.values())
        counts = {"to review": flagged, "with no flag raised": statuses.count("done") - flagged}
        counts |= {status: statuses.count(status) for status in ("reviewed", "failed", "waiting")}
        parts = ", ".join(f"{count} {title}" for title, count in counts.items() if count)
        return f"{len(statuses)} case{'s' * (len(statuses) != 1)}: {parts}"

    @property
    def worst_first(self) -> list[Entry]:
        return sorted(self.entries.values(), key=lambda entry: entry.urgency)

    @property
    def worklist(self) -> list[Entry]:
        """The cases that have a result and are not reviewed yet, worst first."""
        return [entry for entry in self.worst_first if entry.status == "done"]

    def result(self, name: str) -> Result:
        return load_result(self._finished(name).folder)

    def images(self, name: str, result: Result) -> dict[str, sitk.Image]:
        """The case's inputs, as registered, if they are still those that gave its result."""
        entry = self._finished(name)
        sources = entry.case.inputs.sources(result.card)
        require(
            entry.receipt and entry.case.inputs.sha256(sources) == entry.receipt.inputs_sha256,
            "The case's images have changed since it was segmented. "
            "Put them back, or run the cohort again.",
        )
        return {n: result.run.placed(n, read_volume(sources[n])) for n in result.opinions}

    def reviewed(self, name: str) -> tuple[sitk.Image, Review] | None:
        """The labels and the decisions that `sign_off` was given."""
        folder = self._finished(name).folder
        if not (folder / REVIEWED).exists():
            return None
        return read_volume(folder / REVIEWED), ledger.read(SignOff, folder / SIGN_OFF).review

    def sign_off(self, name: str, labels: sitk.Image, review: Review) -> None:
        """Mark a case as reviewed. `labels` have the card's values, on any grid."""
        entry = self._finished(name)
        require(
            ledger.read(Receipt, entry.folder / RECEIPT) == entry.receipt,
            "The case was segmented again meanwhile. Open the cohort anew, and check the case.",
        )
        result = self.result(name)
        labels = sampled_on(result.grid, labels)
        with replacing_file(entry.folder / REVIEWED) as draft:
            write_volume(labels, draft)
            sizes = region_volumes_ml(labels, result.card)
            ledger.write(SignOff(review, sizes), entry.folder / SIGN_OFF)
        self.entries[name] = Entry.read(entry.case, self.folder)
        self.write_summary()

    def write_summary(self) -> None:
        write_csv(self.folder / SUMMARY, [entry.row() for entry in self.entries.values()])
        write_cohort_report(self.folder / REPORT, self.model_name, self.tally, self.worst_first)

    def _finished(self, name: str) -> Entry:
        if name not in self.entries:
            raise InputError(f"The cohort has no case {name!r}. See {SUMMARY} for the names.")
        entry = self.entries[name]
        require(
            entry.receipt, f"The case has no result. {entry.case.error or 'Run the cohort again.'}"
        )
        return entry
