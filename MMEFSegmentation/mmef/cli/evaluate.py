"""Measure a model on labelled cases, and write tables and a report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmef.cli.common import add_data, add_device, add_model, add_sampling, progress_bar
from mmef.model.file import SUFFIX, load_model
from mmef.records import require
from mmef.storage import check_writable


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    parser.add_argument("--output", required=True, type=Path, help="the folder to write")
    add_sampling(parser)
    add_device(parser)
    parser.add_argument(
        "--cut-margins",
        type=float,
        default=0.0,
        metavar="MM",
        help="cut up to this much off each side, for cases cropped evenly round their tumours",
    )
    parser.add_argument(
        "--record",
        metavar="TITLE",
        help="also write a copy of the model whose card holds the figures under this title",
    )


def run(arguments: Namespace) -> None:
    # The other commands start faster without Matplotlib and SciPy's statistics.
    from mmef.evaluation.evaluate import evaluate
    from mmef.evaluation.report import FILES, write_report

    model, folder = load_model(arguments.model), arguments.output
    model_path = folder / f"{model.card.name}{SUFFIX}"
    check_writable(folder)
    for path in [folder / name for name in FILES] + [model_path] * bool(arguments.record):
        require(not path.exists(), f"{path} would be lost. Choose another output folder.")
    with progress_bar() as progress:
        evaluation = evaluate(
            model,
            arguments.data,
            samples=arguments.samples,
            seed=arguments.seed,
            cut_margins=arguments.cut_margins,
            device=arguments.device,
            progress=progress,
        )
    write_report(evaluation, folder)
    print(f"Dice of {model.card.name} on {len(evaluation.cases)} cases:")
    for region, figures in evaluation.summary.items():
        print(f"  {region}: {figures['dice'].mean:.3f}")
    print(f"Wrote to {folder}: {', '.join(FILES)}")
    if arguments.record:
        evaluation.recorded(arguments.record).save(model_path)
        print(f"The model with these figures in its card is {model_path}")
