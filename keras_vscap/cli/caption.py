"""Write a caption for each photo. Repeat --model for an ensemble."""

import argparse
import json
import logging
from pathlib import Path

from keras_vscap.cli.console import stop_printing
from keras_vscap.cli.options import (
    add_decoding_arguments,
    add_model_argument,
    add_overwrite_argument,
    decoding_options_from,
    one_line,
)
from keras_vscap.decoding.options import UNSURE, Candidate
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO, PRECISIONS
from keras_vscap.workflows.caption_files import CaptionFiles
from tfrecords_tools.errors import InputError, some_of

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="*", metavar="PHOTO_OR_DIR", help="photos, or folders to search for them")
    parser.add_argument("--example", action="store_true", help="caption the picture that comes with the package")
    add_model_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--n-best", type=int, metavar="N", help="give N captions for each photo")
    parser.add_argument("--tags", action="store_true", help="print the parts of speech too")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a table")
    parser.add_argument("--txt", action="store_true", help="also write a .txt file beside each photo that has none")
    parser.add_argument(
        "--min-confidence",
        type=float,
        metavar="C",
        help=f"mark captions with less confidence as unsure, and write no .txt for them ({UNSURE})",
    )
    add_overwrite_argument(parser)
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
    from tfrecords_tools.photos import find_photos

    options = decoding_options_from(arguments)
    least = UNSURE if arguments.min_confidence is None else arguments.min_confidence
    if not 0 <= least <= 1:
        raise InputError(f"--min-confidence must be from 0 to 1, not {least:g}.")
    photos = find_photos(arguments.photos) + [EXAMPLE_PHOTO] * arguments.example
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
        settings=repr((arguments.model, arguments.precision, options)),
    )
    model = load_model(arguments.model, backbone=arguments.backbone, precision=arguments.precision)
    failures = unsure = 0
    with files:
        for photo, found in zip(files.to_caption, model.candidates(files.to_caption, **options), strict=True):
            if isinstance(found, InputError):
                if len(photos) == 1:
                    raise found
                logger.warning("%s", found)
                failures += 1
                continue
            best = found[0]
            _check_gives(best, arguments)
            is_unsure = best.confidence is not None and best.confidence < least
            files.add(photo, best, txt=not is_unsure)
            _print(photo, found, arguments)
            if is_unsure:
                logger.warning("unsure: %s (confidence %.2f)", one_line(str(photo)), best.confidence)
                unsure += 1
    if unsure and arguments.txt:
        logger.warning("Wrote no .txt for unsure captions (%d). Add --min-confidence 0 to write them.", unsure)
    if failures:
        raise InputError(f"{failures} of {len(photos)} photos got no caption.")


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
