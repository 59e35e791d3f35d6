"""Train an image captioner on your own photos, and ship it as one file."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from keras_vscap.cli.console import describe_failure, tidy_console

COMMANDS = ("prepare", "inspect", "train", "evaluate", "score", "caption", "explain", "demo", "export")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vscap", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if os.environ.get("VSCAP_DEBUG"):
        arguments.run(arguments)
        return 0
    with tidy_console():
        try:
            arguments.run(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeyboardInterrupt:
            print("Interrupted. The same command carries on.", file=sys.stderr)
            return 130
        except Exception as error:
            print(f"error: {describe_failure(error)}", file=sys.stderr)
            return 1
    return 0
