"""Parsing the command line, and turning failures into messages and exit statuses."""

import argparse
import sys
from collections.abc import Sequence

from mmef.cli import evaluate, models, segment, train
from mmef.errors import InputError
from mmef.version import VERSION

COMMANDS = {"segment": segment, "train": train, "evaluate": evaluate, "models": models}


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
    try:
        COMMANDS[arguments.command].run(arguments)
    except (InputError, OSError) as error:
        print(f"mmef: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("mmef: Interrupted.", file=sys.stderr)
        return 130
    return 0
