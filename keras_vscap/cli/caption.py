"""Write a caption for each photo. Repeat --model for an ensemble."""

import argparse
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from keras_vscap.cli.console import stop_printing
from keras_vscap.cli.options import add_decoding_arguments, add_model_argument, decoding_options_from, one_line
from keras_vscap.decoding.options import UNSURE, Candidate
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO, PRECISIONS
from keras_vscap.workflows.caption_files import CaptionFiles
from keras_vscap.workflows.growing_table import setup_id
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.library import Library

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="*", metavar="PHOTO_OR_DIR", help="photos, or folders to search for them")
    parser.add_argument("--example", action="store_true", help="caption the picture that comes with the package")
    add_model_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--n-best", type=int, metavar="N", help="give N captions for each photo")
    parser.add_argument("--tags", action="store_true", help="print the parts of speech too")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a table, or add to the one that is there")
    parser.add_argument("--txt", action="store_true", help="also write a .txt file beside each photo that has none")
    parser.add_argument(
        "--min-confidence",
        type=float,
        metavar="C",
        help=f"mark captions with less confidence as unsure, and write no .txt for them ({UNSURE})",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace .txt files, even edited ones, and the table's unchecked rows; an input never is",
    )
    add_precision_argument(parser)
    add_decoding_arguments(parser)


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="auto runs a Keras model in int8 where that suits it; float32 runs it as it is, on a GPU if there is one",
    )


def run(arguments: argparse.Namespace) -> None:
    from keras_vscap.workflows.loading import load_model, model_files

    options = decoding_options_from(arguments)
    least = UNSURE if arguments.min_confidence is None else arguments.min_confidence
    if not 0 <= least <= 1:
        raise InputError(f"--min-confidence must be from 0 to 1, not {least:g}.")
    library = Library.search(arguments.photos)
    photos = library.photos + [EXAMPLE_PHOTO] * arguments.example
    if not photos and not arguments.photos:
        raise InputError("Name a photo or a folder of photos, or add --example.")
    if not photos:
        raise InputError(f"There are no photos in {some_of(arguments.photos)}.")
    files = CaptionFiles(
        photos,
        table=arguments.csv,
        txt=arguments.txt,
        overwrite=arguments.overwrite,
        inputs=model_files(arguments.model, backbone=arguments.backbone),
        least_confidence=least,
        setup=setup_id(arguments.model, arguments.precision, options) if arguments.csv else "",
    )
    failures = 0
    with files:
        results: Iterable[list[Candidate] | InputError] = []
        if files.to_caption:
            model = load_model(arguments.model, backbone=arguments.backbone, precision=arguments.precision)
            results = model.candidates(files.to_caption, **options)
        for photo, found in zip(files.to_caption, results, strict=True):
            if isinstance(found, InputError):
                if len(photos) == 1:
                    raise found
                logger.warning("%s", found)
                failures += 1
                continue
            best = found[0]
            _check_gives(best, arguments)
            files.add(photo, best)
            _print(photo, found, arguments)
            if best.confidence is not None and best.confidence < least:
                logger.warning("unsure: %s (confidence %.2f)", one_line(str(photo)), best.confidence)
    if failures:
        raise InputError(f"{failures} of {len(photos)} photos got no caption.")
    if library.unreadable:
        raise InputError(f"The photos in {some_of(library.unreadable)} got no caption. Check the permissions.")


def _check_gives(candidate: Candidate, arguments: argparse.Namespace) -> None:
    if arguments.tags and not candidate.tags:
        raise InputError("This model gives no parts of speech. Train crur or vs-crur with the tagger.")
    if arguments.min_confidence and candidate.confidence is None:
        raise InputError("This model gives no confidence. Export it again, or leave out --min-confidence.")


def _print(photo: Path, found: list[Candidate], arguments: argparse.Namespace) -> None:
    try:
        print(_as_json(photo, found) if arguments.json else _as_lines(photo, found, arguments.tags), flush=True)
    except BrokenPipeError:
        if not (arguments.txt or arguments.csv):
            raise
        stop_printing()  # the files are still wanted


def _as_json(photo: Path, found: list[Candidate]) -> str:
    def fields(candidate: Candidate) -> dict[str, object]:
        text, score, tags, confidence, keywords = candidate
        given = {"caption": text, "confidence": confidence, "keywords": keywords, "score": score, "tags": tags or None}
        return {name: value for name, value in given.items() if value is not None}

    others = {"n_best": [fields(candidate) for candidate in found]} if len(found) > 1 else {}
    return json.dumps({"image": str(photo), **fields(found[0]), **others}, ensure_ascii=False)


def _as_lines(photo: Path, found: list[Candidate], with_tags: bool) -> str:
    rows = [[str(photo), candidate.text, *[" ".join(candidate.tags)] * with_tags] for candidate in found]
    return "\n".join("\t".join(map(one_line, row)) for row in rows)
