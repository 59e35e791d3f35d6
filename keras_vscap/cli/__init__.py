"""Train an image captioner on your own photos, and ship it as one file."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras_vscap
from keras_vscap.cli.console import describe_failure, stop_printing, tidy_console

COMMANDS = ("prepare", "inspect", "train", "evaluate", "score", "caption", "review", "explain", "demo", "export")
SIGNALLED, BROKEN_PIPE = 128, 141  # the shell's statuses: it adds a signal's number to the first
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP


class _PrintVersion(argparse.Action):
    """Unlike argparse's own action, it reads the package's metadata only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(parser.prog, keras_vscap.__version__)
        parser.exit()


def build_parser(names: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vscap", description=__doc__)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in names:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, conflict_handler="resolve")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    named = [name for name in argv[:1] if name in COMMANDS]  # the others' modules would only slow its start
    arguments = build_parser(named or COMMANDS).parse_args(argv)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.get("VSCAP_DEBUG"):
        arguments.run(arguments)
        return 0
    with tidy_console(), _stop_signals_as_ctrl_c():
        try:
            arguments.run(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has enough
            stop_printing()
            return BROKEN_PIPE
        except KeyboardInterrupt as stop:
            print("Interrupted." + " The same command carries on." * _carries_on(arguments), file=sys.stderr)
            return SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)
        except Exception as error:
            print(f"error: {describe_failure(error)}", file=sys.stderr)
            return 1
    return 0


@contextmanager
def _stop_signals_as_ctrl_c() -> Iterator[None]:
    """A command then saves its work and tidies up. A signal that is ignored, as under `nohup`, stays so."""

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    taken = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _carries_on(arguments: argparse.Namespace) -> bool:
    if arguments.command == "caption":
        return bool(arguments.txt or arguments.csv) and not arguments.overwrite
    return arguments.command in ("prepare", "train")
