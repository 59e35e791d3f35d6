"""Turn a caption file and a folder of photos into a data set."""

import argparse

from keras_vscap.cli.options import add_column_arguments, columns_from
from keras_vscap.preparing import DEFAULT_BACKBONE, DEFAULT_GRID, prepare
from tfrecords_tools.manifest import SPLITS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="a caption file, or photos with a .txt beside each")
    parser.add_argument("--images", required=True, metavar="DIR", help="the folder of photos")
    parser.add_argument("--out", required=True, metavar="DATA", help="the folder to write")
    for split in SPLITS:
        parser.add_argument(f"--{split}-list", metavar="F", help=f"names the {split} photos, one a line")
    parser.add_argument(
        "--backbone",
        default=DEFAULT_BACKBONE,
        metavar="NAME",
        help="dinov2-small (default), siglip-base, resnet50, or a folder of weights",
    )
    parser.add_argument("--regions", choices=["grid"], default="grid", help="the kind of region")
    parser.add_argument("--grid", type=int, default=DEFAULT_GRID, metavar="N", help="N × N regions (%(default)s)")
    parser.add_argument("--overwrite", action="store_true", help="update the data set that is at --out")
    add_column_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    lists = {split: path for split in SPLITS if (path := getattr(arguments, f"{split}_list"))}
    manifest = prepare(
        arguments.captions,
        arguments.images,
        arguments.out,
        lists=lists or None,
        columns=columns_from(arguments),
        backbone=arguments.backbone,
        grid=arguments.grid,
        overwrite=arguments.overwrite,
    )
    counts = ", ".join(f"{manifest.count(split)} {split}" for split in SPLITS)
    print(f"{manifest.folder}: {counts} photos; {len(manifest.skipped)} skipped")
