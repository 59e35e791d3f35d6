"""Say what a caption file, a data set or a model holds."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from keras_vscap.cli.options import add_column_arguments, columns_from, one_line
from keras_vscap.workflows.inspection import inspect, list_captions
from tfrecords_tools.errors import some_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--list", action="store_true", help="print each image and caption")
    add_column_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.list:
        facts = inspect(arguments.path, columns_from(arguments))
        print(json.dumps(facts, ensure_ascii=False) if arguments.json else "\n".join(_outline(facts)))
        return
    for image, caption in list_captions(arguments.path, columns_from(arguments)):
        if arguments.json:
            print(json.dumps({"image": image, "caption": caption}, ensure_ascii=False))
        else:
            print(f"{one_line(image)}\t{one_line(caption)}")


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{one_line(name)}:"
            yield from _outline(value, indent + "  ")
        elif value not in ([], {}, None):
            yield indent + one_line(f"{name}: {some_of(value) if isinstance(value, list) else value}")
