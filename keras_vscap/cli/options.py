"""Options and printing that several commands share."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields

from keras_vscap.decoding.options import DecodingOptions, split_at_commas
from tfrecords_tools.captions import Columns

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
ROLES = tuple(column.name for column in fields(Columns))
RESULT_ROLES = ("image", "caption")
MODEL_HELP = "a run folder, a .keras file, an exported model or a shipped one's name"


def one_line(text: str) -> str:
    """Line breaks and terminal controls in users' text become spaces."""
    return CONTROLS.sub(" ", text)


def add_column_arguments(
    parser: argparse.ArgumentParser, roles: Sequence[str] = ROLES, *, prefix: str = "", file: str = "the caption file"
) -> None:
    group = parser.add_argument_group(f"columns of {file}, where they are not found by themselves")
    for role in roles:
        group.add_argument(f"--{prefix}{role}-column", metavar="NAME", help=f"the {role} column's name or number")


def columns_from(arguments: argparse.Namespace, prefix: str = "") -> Columns:
    return Columns(**{role: getattr(arguments, f"{prefix}{role}_column", None) for role in ROLES})


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    """Gives a list, or None for the shipped default: both as `load_model` takes them."""
    parser.add_argument("--model", action="append", help=f"{MODEL_HELP} (default: the shipped one)")
    add_backbone_argument(parser)


def add_backbone_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backbone", metavar="NAME", help="the model's backbone, if it has moved or is a preset")


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="let outputs replace files; an input never is")


def add_decoding_arguments(parser: argparse.ArgumentParser, *, sampling: bool = True) -> None:
    usual = DecodingOptions()
    group = parser.add_argument_group("decoding")
    group.add_argument("--beam", type=int, metavar="N", help=f"beam width; 1 is greedy ({usual.beam})")
    group.add_argument(
        "--length-penalty", type=float, metavar="A", help=f"higher favours long captions ({usual.length_penalty})"
    )
    group.add_argument("--min-length", type=int, metavar="N", help=f"the shortest caption ({usual.min_length})")
    group.add_argument("--max-length", type=int, metavar="N", help="the longest caption (the model's limit)")
    group.add_argument("--no-repeat-ngram", type=int, metavar="N", help="never repeat N words in a row")
    group.add_argument("--style", help="simple, compound, complex, or one of your own")
    if sampling:
        group.add_argument("--sample", action="store_true", default=None, help="sample in place of searching")
        group.add_argument(
            "--temperature", type=float, metavar="T", help=f"higher samples more freely ({usual.temperature})"
        )
        group.add_argument("--top-k", type=int, metavar="K", help="sample from the K likeliest words only")
        group.add_argument("--top-p", type=float, metavar="P", help="sample from the likeliest words that add up to P")
        group.add_argument("--seed", type=int, metavar="N", help="make the samples repeatable")
    group = parser.add_argument_group("steering (repeat an option, or put commas between its words or phrases)")
    for name, meaning in (("--ban", "never write this, in any case"), ("--include", "always write this")):
        group.add_argument(name, action="extend", type=split_at_commas, metavar="WORD", help=meaning)
    group.add_argument("--prefix", metavar="TEXT", help="start every caption with this text")
    meaning = "your own names for things: a file with one on each line, or a folder of example photos for each"
    parser.add_argument("--names", metavar="FILE_OR_DIR", help=meaning)


def decoding_options_from(arguments: argparse.Namespace) -> dict[str, object]:
    """Only those that were given, checked before any model loads."""
    given = {name: getattr(arguments, name, None) for name in DecodingOptions.field_names()}
    options = {name: value for name, value in given.items() if value is not None}
    checked = DecodingOptions.of(options)
    return options | {"names": checked.names} if checked.names else options  # so that they are read once
