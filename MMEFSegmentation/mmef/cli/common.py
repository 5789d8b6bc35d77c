"""What the subcommands share."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from mmef.progress import Progress


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, help="a name from `mmef models`, or the path of a model file"
    )


def add_sampling(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--samples", type=int, default=20, help="dropout samples; 0 for none (default: 20)"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the samples (default: 0)")


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        required=True,
        type=Path,
        help="a folder of case folders, an nnU-Net or Decathlon data set, or a table of cases",
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    layout = "{desc}: {percentage:3.0f}% |{bar}| {elapsed} < {remaining}"
    pause = 0.1 if sys.stderr.isatty() else 10  # A log keeps every redraw.
    with tqdm(total=1, bar_format=layout, leave=False, miniters=0, mininterval=pause) as bar:

        def report(stage: str, fraction: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(min(fraction, 1) - bar.n)

        yield report
