"""Turn a caption file and a folder of photos into a data set."""

import argparse

from keras_vscap import preparing
from keras_vscap.cli.options import add_column_arguments, columns_from
from tfrecords_tools.manifest import SPLITS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="a caption file, or photos with a .txt beside each")
    parser.add_argument("--images", required=True, metavar="DIR", help="the folder of photos")
    parser.add_argument("--out", required=True, metavar="DATA", help="the folder to write")
    for split in SPLITS:
        parser.add_argument(f"--{split}-list", metavar="F", help=f"names the {split} photos, one a line")
    parser.add_argument(
        "--backbone",
        default=preparing.DEFAULT_BACKBONE,
        metavar="NAME",
        help="dinov2-small (default), siglip-base, resnet50, or a folder of weights",
    )
    parser.add_argument("--regions", choices=preparing.REGION_KINDS, default="grid", help="a grid, or detected objects")
    parser.add_argument(
        "--grid", type=int, default=preparing.DEFAULT_GRID, metavar="N", help="N × N regions (%(default)s)"
    )
    parser.add_argument(
        "--detector",
        default=preparing.DEFAULT_DETECTOR,
        metavar="NAME",
        help="%(default)s, or a folder of DETR weights",
    )
    parser.add_argument(
        "--most-boxes", type=int, default=preparing.DEFAULT_BOXES, metavar="K", help="for each photo (%(default)s)"
    )
    parser.add_argument(
        "--precision",
        choices=preparing.PRECISIONS,
        default="auto",
        help="of the encoder for the training split; auto is int8 for a large one on a CPU",
    )
    parser.add_argument("--overwrite", action="store_true", help="update the data set that is at --out")
    add_column_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    lists = {split: path for split in SPLITS if (path := getattr(arguments, f"{split}_list"))}
    manifest = preparing.prepare(
        arguments.captions,
        arguments.images,
        arguments.out,
        lists=lists or None,
        columns=columns_from(arguments),
        backbone=arguments.backbone,
        regions=arguments.regions,
        grid=arguments.grid,
        detector=arguments.detector,
        most_boxes=arguments.most_boxes,
        precision=arguments.precision,
        overwrite=arguments.overwrite,
    )
    counts = ", ".join(f"{manifest.count(split)} {split}" for split in SPLITS)
    print(f"{manifest.folder}: {counts} photos; {len(manifest.skipped)} skipped")
