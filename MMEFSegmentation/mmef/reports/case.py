"""The page of one case."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmef.model.card import BETA_MEANING
from mmef.reports.markup import Markup, element, joined, picture, table, write_page
from mmef.reports.slices import Slice, png
from mmef.result.result import Result
from mmef.result.scales import MAP_SCALES
from mmef.review.contours import VolumeRange
from mmef.review.findings import Finding
from mmef.review.wording import finding_rows, finding_title, remarks, verdict_line, volume_rows
from mmef.volumes.prepare import Scan

PICTURED_FINDINGS = 3


def write_case_report(
    path: Path,
    name: str,
    result: Result,
    scans: Mapping[str, Scan],
    findings: Sequence[Finding],
    ranges: Mapping[str, VolumeRange],
) -> None:
    card, verdict = result.card, result.verdict
    volumes, listed = volume_rows(result, ranges), finding_rows(findings, card)
    names = (card.modality(each).display_name for each in result.modalities)
    beta = [[each, *row] for each, row in zip(names, result.beta.tolist(), strict=True)]
    write_page(
        path,
        name,
        element(
            "div",
            element("p", element("b", verdict_line(result))),
            element("ul", *(element("li", each) for each in remarks(verdict))),
            class_="review" if verdict.refer else "no-flag",
        ),
        element("h2", "Volumes"),
        table(volumes[0], volumes[1:]),
        element("h2", "Key slices"),
        _key_slices(result, scans, findings),
        element("h2", "Findings, the likeliest to be wrong first"),
        element("p", "Confidence, For and Against are about the first class that a finding names."),
        table(listed[0], listed[1:], text=(1, 4, 5)),
        element("h2", "Reliability β"),
        element("p", BETA_MEANING),
        table(["Modality", *card.class_names], beta),
        element("h2", "Provenance"),
        table(["", ""], _provenance(result), text=(1,)),
    )


def _key_slices(result: Result, scans: Mapping[str, Scan], findings: Sequence[Finding]) -> Markup:
    card, grid = result.card, result.model_grid
    map_name = "epistemic" if "epistemic" in result.model_maps else "conflict"
    scale = MAP_SCALES[map_name]
    swatches = (
        element(
            "span",
            element("span", class_="swatch", style=f"background: rgb{tissue.colour}"),
            tissue.name,
            class_="key",
        )
        for tissue in card.classes[1:]
    )
    parts = [
        element(
            "p",
            "Axial, at the model's spacing, with the patient's left on the right. Red to yellow is "
            f"the {map_name} map from {scale.low:g} to {scale.high:g}, not uptake. Outlines:",
            *swatches,
        )
    ]

    def row(title: str, position: Sequence[float], finding: Finding | None) -> Markup:
        cut = Slice(result, position)
        plain = {card.modality(name).display_name: cut.anatomy(s) for name, s in scans.items()}
        shown = {name: cut.outlined(each) for name, each in plain.items()}
        shown[map_name] = cut.heated(next(iter(plain.values())), map_name)
        figures = (
            element(
                "figure",
                picture(png(cut.marked(each, finding) if finding else each), f"{title}: {name}"),
                element("figcaption", name),
            )
            for name, each in shown.items()
        )
        heading = element("p", element("b", title), f" (S = {position[2]:.0f} mm)")
        return joined(heading, element("div", *figures, class_="slices"))

    lesions = [each for each in findings if each.kind == "lesion"]
    if lesions:
        parts.append(row("Largest lesion", max(lesions, key=lambda f: f.volume_ml).position, None))
    else:
        parts.append(
            row("Middle slice", (grid.affine @ [grid.size[2] // 2, 0, 0, 1]).tolist(), None)
        )
    for number, finding in enumerate(findings[:PICTURED_FINDINGS], 1):
        if finding.at_stake_ml:
            title = f"{number}. {finding_title(finding, card)}, circled in white"
            parts.append(row(title, finding.position, finding))
    return joined(*parts)


def _provenance(result: Result) -> list[tuple[str, object]]:
    run, referral = result.run, result.card.referral
    moved = [name for name, each in run.inputs.items() if each.motion]
    steps = [f"registered ({', '.join(moved)})"] * bool(moved) + ["masked"] * run.masked
    steps += ["limited to a region"] * bool(run.roi)
    return [
        ("Model", joined(result.card.name, element("small", f"SHA-256 {run.model_sha256}"))),
        ("Valid input", result.card.valid_input),
        ("Calibration", f"{referral.score}, on {referral.cases} cases" if referral else "none"),
        ("MMEF", run.version),
        ("Samples", f"{run.samples}, with seed {run.seed}, on {run.device}"),
        *((name, element("small", f"SHA-256 {each.sha256}")) for name, each in run.inputs.items()),
        ("Inputs were", ", ".join(steps) or "taken as they are"),
        ("Overridden checks", ", ".join(run.overrides) or "none"),
    ]
