"""Where one case of a cohort stands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mmef.cohort import ledger
from mmef.cohort.ledger import RECEIPT, SIGN_OFF, Listed, Receipt, SignOff
from mmef.errors import InputError
from mmef.result.destination import REVIEWED
from mmef.review.verdict import NO_FLAG, REVIEW

Status = Literal["waiting", "failed", "done", "reviewed"]


@dataclass(frozen=True)
class Entry:
    case: Listed
    folder: Path
    receipt: Receipt | None = None
    reviewed_ml: dict[str, float] | None = None

    @staticmethod
    def read(case: Listed, cohort: Path) -> "Entry":
        folder = cohort / case.folder
        reviewed = (folder / REVIEWED).exists()
        if (case.waiting or case.error) and not reviewed:
            return Entry(case, folder)
        try:
            sizes = ledger.read(SignOff, folder / SIGN_OFF).reviewed_ml if reviewed else None
            return Entry(case, folder, ledger.read(Receipt, folder / RECEIPT), sizes)
        except (InputError, OSError) as error:
            return Entry(replace(case, error=str(error)), folder)

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def status(self) -> Status:
        if self.receipt:
            return "done" if self.reviewed_ml is None else "reviewed"
        return "failed" if self.case.error else "waiting"

    @property
    def expected_dice(self) -> float | None:
        return self.receipt.expected_dice if self.receipt else None

    @property
    def refer(self) -> bool:
        """A case without a result needs a look too."""
        return not self.receipt or bool(self.receipt.reasons)

    @property
    def verdict(self) -> str:
        return (REVIEW if self.refer else NO_FLAG) if self.receipt else ""

    @property
    def state(self) -> str:
        """The verdict while it is to be reviewed, and else the status."""
        return self.verdict if self.status == "done" else self.status

    @property
    def why(self) -> str:
        remarks = (*self.receipt.reasons, *self.receipt.notes) if self.receipt else ()
        return " ".join([self.case.error, *remarks]).strip()

    @property
    def urgency(self) -> tuple[bool, bool, float]:
        """Sorts the worst first: cases without a result, referred ones, and then by Dice."""
        return self.receipt is not None, not self.refer, self.expected_dice or 0

    def row(self) -> dict[str, object]:
        """For summary.csv."""
        row: dict[str, object] = {"case": self.name, "status": self.status}
        row |= {"expected_dice": self.expected_dice, "refer": self.refer, "verdict": self.verdict}
        row |= {"error": self.case.error, "folder": self.case.folder}
        if receipt := self.receipt:
            row |= {"modalities": "+".join(receipt.modalities), "findings": receipt.findings}
            row |= {"reasons": " ".join(receipt.reasons), "notes": " ".join(receipt.notes)}
            for region, volume in receipt.found_ml.items():
                row[f"{region}_ml"] = volume
                if within := receipt.ranges.get(region):
                    row |= {f"{region}_low_ml": within.low_ml, f"{region}_high_ml": within.high_ml}
        return row | {f"{r}_reviewed_ml": ml for r, ml in (self.reviewed_ml or {}).items()}
