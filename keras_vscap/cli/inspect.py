"""Say what a caption file, a data set, a run or a model holds."""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from keras_vscap.cli.options import add_column_arguments, columns_from, one_line
from keras_vscap.workflows.inspection import inspect, list_captions
from keras_vscap.workflows.photo_fields import photo_fields
from tfrecords_tools.errors import some_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a caption file or folder, a data set, a run or a model")
    parser.add_argument("--json", action="store_true", help="print JSON")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--list", action="store_true", help="print each image and caption")
    what.add_argument("--exiftool", action="store_true", help="print a table of `caption --csv` for `exiftool -json=-`")
    what.add_argument(
        "--images", metavar="DIR", help="add missing and duplicate photos, lengths, vocabulary and repeated captions"
    )
    add_column_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.exiftool:
        print(json.dumps(photo_fields(Path(arguments.path)), ensure_ascii=False, indent=1))
        return
    if not arguments.list:
        facts = inspect(arguments.path, columns_from(arguments), images=arguments.images)
        print(json.dumps(facts, ensure_ascii=False) if arguments.json else "\n".join(_outline(facts)))
        return
    for image, caption in list_captions(arguments.path, columns_from(arguments)):
        if arguments.json:
            print(json.dumps({"image": image, "caption": caption}, ensure_ascii=False))
        else:
            print(f"{one_line(image)}\t{one_line(caption)}")


def _outline(facts: Mapping[str, object], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if value in ([], {}, None):
            continue
        if isinstance(value, dict):
            yield f"{indent}{one_line(name)}:"
            yield from _outline(value, indent + "  ")
        elif name == "history" and isinstance(value, list):
            yield f"{indent}{name}:"
            yield from (f"{indent}  {one_line(_brief(logs))}" for logs in value)
        else:
            yield indent + one_line(f"{name}: {_brief(value)}")


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return "  ".join(f"{name} {_brief(item)}" for name, item in value.items())
    if isinstance(value, list):
        return some_of(" = ".join(map(str, item)) if isinstance(item, list) else item for item in value)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
