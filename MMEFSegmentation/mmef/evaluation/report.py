"""An evaluation as files: CSV tables, and one self-contained page to read."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmef.evaluation.calibration import Calibration
from mmef.evaluation.evaluate import Estimate, Evaluation
from mmef.evaluation.scoring import ALL, NEAR_MM
from mmef.model.card import BETA_MEANING
from mmef.storage import replacing_file, write_csv

FILES = ("report.html", "cases.csv", "summary.csv", "subsets.csv", "reliability.csv", "beta.csv")

_TITLES = {
    "dice": "Dice",
    "sensitivity": "Sensitivity",
    "precision": "Precision",
    "hd95_mm": "HD95 (mm)",
    "ece": "ECE",
    "brier": "Brier",
    "nll": "NLL",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; }
small { color: #555; display: block; }
img { max-width: 100%; }
"""


def write_report(evaluation: Evaluation, folder: Path) -> None:
    card, summary, subsets = evaluation.model.card, evaluation.summary, evaluation.subset_summary
    pooled = Calibration.total([scores.calibration for scores in evaluation.cases.values()])
    tables: dict[str, list[dict[str, object]]] = {
        "cases": [
            {"case": case, "region": region, **row}
            for case, scores in evaluation.cases.items()
            for region, row in scores.by_region.items()
        ],
        "summary": [
            {"region": region, "figure": name, **asdict(estimate)}
            for region, row in summary.items()
            for name, estimate in row.items()
        ],
        "subsets": [
            {"modalities": "+".join(subset), "region": region, **asdict(estimate)}
            for subset, row in subsets.items()
            for region, estimate in row.items()
        ],
        "reliability": [
            {"voxels": int(count), "confidence": confidence, "accuracy": accuracy}
            for count, confidence, accuracy in zip(*_reliability(pooled), strict=True)
        ],
        "beta": [
            {"modality": name, **dict(zip(card.class_names, row, strict=True))}
            for name, row in zip(card.modality_names, card.beta, strict=True)
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)
    with replacing_file(folder / "report.html") as draft:
        draft.write_text(_page(evaluation, pooled), encoding="utf-8")


def _page(evaluation: Evaluation, pooled: Calibration) -> str:
    card, summary, subsets = evaluation.model.card, evaluation.summary, evaluation.subset_summary
    regions = list(summary)
    settings = ", ".join(f"{name} {value:g}" for name, value in evaluation.settings.items())
    accuracy = [[region, *(row[name] for name in _TITLES)] for region, row in summary.items()]
    maps = [[n.removeprefix("auroc_"), v] for n, v in summary[ALL].items() if n not in _TITLES]
    by_subset = [[" + ".join(subset), *row.values()] for subset, row in subsets.items()]
    beta = [[name, *row] for name, row in zip(card.modality_names, card.beta, strict=True)]
    worst_first = sorted(evaluation.cases.items(), key=lambda item: item[1].by_region[ALL]["dice"])
    by_case = [[name, *(s.by_region[r]["dice"] for r in regions)] for name, s in worst_first]
    count = len(evaluation.cases)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Evaluation of {escape(card.name)}</title>
<style>{_STYLE}</style>
<h1>{escape(card.name)} on {count} cases</h1>
<p>Research software, not a medical device. Figures are means over cases, with 95% bootstrap
intervals. Settings: {escape(settings)}. Model SHA-256: {evaluation.model.sha256[:16]}.</p>
<h2>Accuracy and calibration</h2>
<p>ECE, Brier score and NLL are taken in the bounding box of the {card.calibration_box}: for each
region against the rest, and in the last row for all classes at once. HD95 is undefined where just
one of the two masks is empty.</p>
{_table(["Region", *_TITLES.values()], accuracy, count)}
<img alt="Reliability diagram" src="data:image/png;base64,{_reliability_diagram(pooled)}">
<h2>Do the maps find the mistakes?</h2>
<p>The chance that a wrong voxel has a higher value than a right one, within {NEAR_MM:g} mm of the
true or the found tumour. 0.5 is guessing. A low value in a map does not make a voxel correct.</p>
{_table(["Map", "AUROC"], maps, count)}
<h2>Dice with fewer modalities</h2>
{_table(["Modalities", *regions], by_subset, count)}
<h2>Reliability β</h2>
<p>{BETA_MEANING}</p>
{_table(["Modality", *card.class_names], beta, count)}
<h2>Dice by case, worst first</h2>
{_table(["Case", *regions], by_case, count)}
</html>
"""


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], cases: int) -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    body = ("".join(f"<td>{_cell(value, cases)}</td>" for value in row) for row in rows)
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in (head, *body)) + "</table>"


def _cell(value: object, cases: int) -> str:
    if isinstance(value, Estimate):
        interval = f"<small>{value.low:.3f} to {value.high:.3f}</small>" if value.cases > 1 else ""
        defined_in = f"<small>{value.cases} cases</small>" if value.cases < cases else ""
        return _cell(value.mean, cases) + interval + defined_in
    if isinstance(value, float):
        return "undefined" if np.isnan(value) else f"{value:.3f}"
    return escape(str(value))


def _reliability(pooled: Calibration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Voxels, mean confidence and accuracy of each bin that holds any."""
    used = pooled.counts > 0
    counts = pooled.counts[used]
    return counts, pooled.confidence[used] / counts, pooled.correct[used] / counts


def _reliability_diagram(pooled: Calibration) -> str:
    counts, confidence, accuracy = _reliability(pooled)
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    left.plot([0, 1], [0, 1], "--", color="grey", label="Perfect calibration")
    left.plot(confidence, accuracy, marker="o", label="All cases pooled")
    left.set(xlabel="Probability of the chosen class", ylabel="Share that is right")
    left.legend()
    right.bar(confidence, counts, width=0.04, log=bool(len(counts)))
    right.set(xlabel="Probability of the chosen class", ylabel="Voxels")
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return base64.b64encode(picture.getvalue()).decode()
