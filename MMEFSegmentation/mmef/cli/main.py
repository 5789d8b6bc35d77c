"""Parsing the command line."""

import argparse
from collections.abc import Sequence

from mmef.cli import batch, calibrate, evaluate, export, models, segment, train
from mmef.cli.common import exit_status
from mmef.version import VERSION

COMMANDS = {
    "segment": segment,
    "batch": batch,
    "export": export,
    "train": train,
    "evaluate": evaluate,
    "calibrate": calibrate,
    "models": models,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mmef",
        description="Multimodal tumour segmentation with its evidence and uncertainty. "
        "Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"mmef {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    arguments = parser.parse_args(argv)
    return exit_status(lambda: COMMANDS[arguments.command].run(arguments))
