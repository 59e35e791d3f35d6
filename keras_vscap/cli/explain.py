"""Show where each word of a caption came from, and edit the attributes behind it."""

import argparse
import json
from pathlib import Path

from keras_vscap.cli.caption import add_precision_argument
from keras_vscap.cli.options import (
    add_decoding_arguments,
    add_model_argument,
    add_overwrite_argument,
    decoding_options_from,
    one_line,
)
from keras_vscap.explaining.editing import STRENGTH, Edits
from keras_vscap.explaining.explanation import SHOWN_ATTRIBUTES
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photo", type=Path, metavar="PHOTO", help="the photo to caption")
    add_model_argument(parser)
    parser.add_argument("--out", type=Path, metavar="FIGURE", help="write a figure: .png, .pdf, .svg or .jpg")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, with boxes in the photo's pixels")
    parser.add_argument(
        "--attributes", type=int, default=SHOWN_ATTRIBUTES, metavar="N", help="how many to show (%(default)s)"
    )
    group = parser.add_argument_group("editing attributes (each can be repeated)")
    group.add_argument("--raise", dest="raised", action="append", default=[], metavar="WORD", help="act as if seen")
    group.add_argument(
        "--suppress", action="append", default=[], metavar="WORD", help="act as if not seen; only --ban is sure"
    )
    group.add_argument("--swap", action="append", default=[], metavar="OLD=NEW", help="suppress one and raise another")
    group.add_argument(
        "--strength", type=float, default=STRENGTH, metavar="X", help="for a model with no attribute gate (%(default)s)"
    )
    add_precision_argument(parser)
    add_decoding_arguments(parser, sampling=False)


def run(arguments: argparse.Namespace) -> None:
    options, edits = decoding_options_from(arguments), _edits_from(arguments)
    if arguments.attributes < 1:
        raise InputError(f"--attributes must be at least 1, not {arguments.attributes}.")
    if arguments.out:
        _check_figure_path(arguments)
    from keras_vscap.explaining.explainer import Explainer
    from keras_vscap.workflows.loading import load_model

    model = load_model(arguments.model, backbone=arguments.backbone, precision=arguments.precision)
    explanation = Explainer(model, arguments.photo).explain(edits, **options)
    if arguments.json:
        fields = {"image": str(arguments.photo), **explanation.as_dict(arguments.attributes)}
        print(json.dumps(fields, ensure_ascii=False))
    else:
        likeliest = explanation.likeliest(arguments.attributes)
        lines = [explanation.caption]
        lines += [f"Without the edits: {explanation.unedited.caption}"] if explanation.unedited else []
        lines += ["Attributes: " + ", ".join(f"{word} {probability:.2f}" for word, probability in likeliest.items())]
        print(*map(one_line, lines), sep="\n")
    if arguments.out:
        explanation.save(arguments.out, arguments.attributes, overwrite=arguments.overwrite)


def _edits_from(arguments: argparse.Namespace) -> Edits:
    raised, suppressed = list(arguments.raised), list(arguments.suppress)
    for swap in arguments.swap:
        old, _, new = swap.partition("=")
        if not (old and new):
            raise InputError(f"--swap takes OLD=NEW, such as dog=cat, not {swap!r}.")
        suppressed.append(old)
        raised.append(new)
    return Edits.of(raised, suppressed, strength=arguments.strength)


def _check_figure_path(arguments: argparse.Namespace) -> None:
    from keras_vscap.explaining.figure import figure_format
    from keras_vscap.workflows.loading import model_files

    figure_format(arguments.out)
    inputs = [arguments.photo, *model_files(arguments.model, backbone=arguments.backbone)]
    check_outputs([arguments.out], inputs=inputs, overwrite=arguments.overwrite)
