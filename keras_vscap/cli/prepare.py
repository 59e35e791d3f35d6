"""Turn a caption file, with photos or their features, into a data set. Or sentences alone."""

import argparse
from collections import defaultdict

from keras_vscap.cli.options import add_column_arguments, columns_from
from keras_vscap.workflows import preparing
from keras_vscap.workflows.sentences import prepare_sentences
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import IMPORTED, SPLITS

ENCODER_OPTIONS = ("backbone", "regions", "grid", "detector", "most_boxes", "boxes", "precision")
SENTENCE_OPTIONS = ("backbone", "pairs", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="a caption file, or photos with a .txt beside each")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--images", metavar="DIR", help="the folder of photos, or the Parquet file that holds them")
    source.add_argument(
        "--features", nargs="+", metavar="PATH", help="bottom-up attention TSV files, or folders of .npz or .npy files"
    )
    source.add_argument("--text-only", action="store_true", help="CAPTIONS is sentences with no photo, one a line")
    parser.add_argument(
        "--pairs", metavar="DATA", help="with --text-only: fit the map from sentences to features on these photos"
    )
    parser.add_argument(
        "--features-name", metavar="NAME", help="names the extractor, so that no model reads another's features"
    )
    parser.add_argument("--out", required=True, metavar="DATA", help="the folder to write")
    parser.add_argument("--no-captions", action="store_true", help="CAPTIONS only lists photos, for a test split")
    parser.add_argument("--overwrite", action="store_true", help="update the data set that is at --out")

    splits = parser.add_argument_group("splits (by default the caption file's, the folders', or chosen for you)")
    for split in SPLITS:
        splits.add_argument(f"--{split}-list", metavar="F", help=f"names the {split} photos, one a line")
    for split in ("val", "test"):
        splits.add_argument(
            f"--{split}-size", type=float, metavar="N", help=f"photos to hold out for {split}; below 1, their share"
        )

    encoder = parser.add_argument_group("encoding photos")
    encoder.add_argument(
        "--backbone",
        metavar="NAME",
        help="dinov2-small (default), siglip-base, siglip2-base, resnet50, hf://OWNER/NAME, a KerasHub preset or "
        "a folder of weights; or a model's name or path, for its backbone and regions",
    )
    encoder.add_argument("--regions", choices=preparing.REGION_KINDS, help="a grid (default), or detected objects")
    encoder.add_argument("--grid", type=int, metavar="N", help=f"N × N regions ({preparing.DEFAULT_GRID})")
    encoder.add_argument(
        "--detector", metavar="NAME", help=f"{preparing.DEFAULT_DETECTOR} (default), or a folder of DETR weights"
    )
    encoder.add_argument(
        "--most-boxes", type=int, metavar="K", help=f"the most objects in a photo ({preparing.DEFAULT_BOXES})"
    )
    encoder.add_argument("--boxes", metavar="FILE", help="JSON of your own boxes, in place of the detector's")
    encoder.add_argument(
        "--precision",
        choices=preparing.PRECISIONS,
        help="of the encoder; auto (default) is int8 on a CPU, where that suits the backbone",
    )

    spread = parser.add_argument_group("spreading the work")
    spread.add_argument("--workers", type=int, metavar="N", help="use N processes on this machine")
    spread.add_argument(
        "--pipeline", action="extend", nargs="+", metavar="KEY=VALUE", help="use Apache Beam, with these options"
    )
    add_column_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.text_only:
        _prepare_sentences(arguments)
    elif arguments.pairs:
        raise InputError("--pairs is for sentences that have no photo. Leave it out, or use --text-only.")
    else:
        _prepare_photos(arguments)


def _prepare_sentences(arguments: argparse.Namespace) -> None:
    usual = argparse.ArgumentParser()
    add_arguments(usual)
    for name, default in vars(usual.parse_args(["CAPTIONS", "--text-only", "--out", "DATA"])).items():
        if name not in ("captions", "out", *SENTENCE_OPTIONS) and getattr(arguments, name) != default:
            raise InputError(f"--{name.replace('_', '-')} is for photos. Leave it out with --text-only.")
    options = {name: getattr(arguments, name) for name in SENTENCE_OPTIONS}
    manifest = prepare_sentences(arguments.captions, arguments.out, **options)
    print(f"{manifest.folder}: {manifest.count('train')} sentences")


def _prepare_photos(arguments: argparse.Namespace) -> None:
    encoding = {name: value for name in ENCODER_OPTIONS if (value := getattr(arguments, name)) is not None}
    shared = {name: getattr(arguments, name) for name in ("val_size", "test_size", "workers", "overwrite")}
    shared |= {
        "lists": {split: path for split in SPLITS if (path := getattr(arguments, f"{split}_list"))},
        "columns": columns_from(arguments),
        "has_captions": not arguments.no_captions,
        "pipeline": arguments.pipeline and _pipeline_from(arguments.pipeline),
    }
    if arguments.features:
        if encoding:
            raise InputError(f"--{min(encoding).replace('_', '-')} is for photos. Leave it out with --features.")
        name = arguments.features_name or IMPORTED
        manifest = preparing.import_features(arguments.captions, arguments.features, arguments.out, name=name, **shared)
    elif arguments.features_name:
        raise InputError("--features-name is for imported features. Leave it out with --images.")
    else:
        manifest = preparing.prepare(arguments.captions, arguments.images, arguments.out, **encoding, **shared)
    counts = ", ".join(f"{manifest.count(split)} {split}" for split in SPLITS)
    print(f"{manifest.folder}: {counts} photos; {len(manifest.skipped)} skipped")


def _pipeline_from(pairs: list[str]) -> dict[str, object]:
    """A key alone is true, and a repeated key is a list."""
    options = defaultdict(list)
    for key, equals, value in (pair.partition("=") for pair in pairs):
        options[key].append({"true": True, "false": False}.get(value.lower(), value) if equals else True)
    return {key: values if len(values) > 1 else values[0] for key, values in options.items()}
