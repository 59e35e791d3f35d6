"""Write a model as one file that turns a photo into a sentence."""

import argparse
import shlex
import sys

from keras_vscap.cli.options import (
    add_backbone_argument,
    add_decoding_arguments,
    add_overwrite_argument,
    decoding_options_from,
)
from keras_vscap.export import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run folder, a .keras file or a shipped one's name")
    parser.add_argument(
        "--format", required=True, choices=FORMATS, help="savedmodel is for TF Serving, and web is a page"
    )
    parser.add_argument("--out", required=True, metavar="PATH", help="a file; for savedmodel and web, a folder")
    parser.add_argument(
        "--quantize", choices=("int8", "float16", "float32"), help="the weights' type (float32; for web, int8)"
    )
    parser.add_argument("--decoder-only", action="store_true", help="take features in place of a photo")
    parser.add_argument("--check", nargs="+", default=[], metavar="PHOTO_OR_DIR", help="photos to check the export on")
    add_overwrite_argument(parser)
    add_backbone_argument(parser)
    add_decoding_arguments(parser, sampling=False)


def run(arguments: argparse.Namespace) -> None:
    from keras_vscap.workflows.loading import load_model
    from tfrecords_tools.photos import find_photos

    options, model = decoding_options_from(arguments), load_model(arguments.model, backbone=arguments.backbone)
    model.export(
        arguments.out,
        arguments.format,
        verbose=True,
        quantize=arguments.quantize,
        decoder_only=arguments.decoder_only,
        check=find_photos(arguments.check),
        overwrite=arguments.overwrite,
        **options,
    )
    if arguments.format == "web":
        command = shlex.join(["python", "-m", "http.server", "--bind", "127.0.0.1", "--directory", arguments.out])
        print(f"To try it, run `{command}` and open http://127.0.0.1:8000.", file=sys.stderr)
