"""Score any system's captions against references."""

import argparse
import gc
from pathlib import Path

from keras_vscap.cli.options import RESULT_ROLES, add_column_arguments, columns_from
from keras_vscap.cli.reports import add_report_arguments, print_report
from tfrecords_tools.files import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, metavar="RESULTS", help="one caption for each image: COCO results or any caption file"
    )
    parser.add_argument("references", type=Path, metavar="REFERENCES", help="any caption file")
    parser.add_argument("--subset", action="store_true", help="score only the images that have a result")
    add_report_arguments(parser)
    parser.add_argument(
        "--training-captions",
        type=Path,
        metavar="FILE",
        help="report diversity, with the share of captions that are not in this caption file",
    )
    add_column_arguments(parser, RESULT_ROLES, file="RESULTS")
    add_column_arguments(parser, prefix="reference-", file="REFERENCES and --training-captions")


def run(arguments: argparse.Namespace) -> None:
    gc.disable()  # it would go through millions of captions and words again and again, and find no cycle
    try:
        _score(arguments)
    finally:
        gc.enable()


def _score(arguments: argparse.Namespace) -> None:
    from keras_vscap.metrics.files import read_pairing, read_references

    inputs = [
        arguments.results,
        arguments.references,
        arguments.compare,
        arguments.objects,
        arguments.training_captions,
    ]
    check_outputs([arguments.per_image], inputs=inputs, overwrite=arguments.overwrite)
    reference_columns = columns_from(arguments, "reference_")
    pairing = read_pairing(
        arguments.results,
        arguments.references,
        subset=arguments.subset,
        columns=columns_from(arguments),
        reference_columns=reference_columns,
    )
    training_captions = None
    if arguments.training_captions:
        arguments.diversity = True
        captions = read_references(arguments.training_captions, reference_columns).captions
        training_captions = [caption.text for caption in captions if caption.split in (None, "train")]
    print_report(
        arguments, pairing.results, pairing.references, training_captions=training_captions, image_ids=pairing.image_ids
    )
