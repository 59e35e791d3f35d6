"""Score a model on a split of a data set."""

import argparse
import itertools
from pathlib import Path

from keras_vscap.cli.caption import add_precision_argument
from keras_vscap.cli.options import MODEL_HELP, add_backbone_argument, add_decoding_arguments, decoding_options_from
from keras_vscap.cli.reports import add_report_arguments, print_report
from tfrecords_tools.files import check_outputs
from tfrecords_tools.manifest import SPLITS, Manifest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="+", metavar="MODEL", help=f"{MODEL_HELP}; several make an ensemble")
    parser.add_argument("data", metavar="DATA", help="a folder that `vscap prepare` wrote")
    parser.add_argument("--split", choices=SPLITS, default="test", help="the split to caption (%(default)s)")
    parser.add_argument("--results", metavar="FILE", help="write the captions as a COCO results file")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the best and worst captions as HTML")
    add_backbone_argument(parser)
    add_precision_argument(parser)
    add_decoding_arguments(parser)
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from keras_vscap.explaining.html_report import write_gallery
    from keras_vscap.runtime import runtime_for
    from keras_vscap.workflows.baselines import LABELS, baselines
    from keras_vscap.workflows.evaluation import SplitCaptions
    from keras_vscap.workflows.loading import data_files, load_model, model_files

    options, manifest = decoding_options_from(arguments), Manifest.read(arguments.data)
    manifest.record_files(arguments.split)  # a missing split is reported before the model loads
    models = model_files(arguments.model, backbone=arguments.backbone)
    inputs = itertools.chain([arguments.compare, arguments.objects], models, data_files(manifest))
    reports = [arguments.report, arguments.per_image]
    check_outputs([arguments.results, *reports], inputs=inputs, overwrite=arguments.overwrite)
    model = load_model(arguments.model, backbone=arguments.backbone, precision=arguments.precision)
    captions = SplitCaptions.of(model, manifest, arguments.split, **options)
    if arguments.results:
        captions.write_coco_results(arguments.results, overwrite=arguments.overwrite)
        if not any(reports) and not any(captions.references.values()):  # photos without captions have nothing to score
            return
    extra: dict[str, float] = {"Photos left out": captions.left_out} if captions.left_out else {}
    if (model.tags or arguments.style) and (keras_model := model.as_keras()):  # an export needs no TensorFlow
        from keras_vscap.workflows.grammar_scores import grammar_scores

        texts = list(captions.results.values())
        extra |= grammar_scores(keras_model, manifest, arguments.split, texts, arguments.style)
    rivals: dict[str, float] = {}
    is_export = model.source and runtime_for(model.source)
    if not is_export and all(captions.references.values()):
        rivals = baselines(model.source, manifest, arguments.split, captions.references, arguments.backbone)
    training = (text for entry in manifest.entries("train") for text in entry.captions)
    report = print_report(
        arguments,
        captions.results,
        captions.references,
        training_captions=training if manifest.count("train") else None,
        image_ids=captions.image_ids,
        extra=extra,
        baselines=rivals,
        with_words=True,
    )
    if arguments.report:
        title = f"{' + '.join(arguments.model)} on {arguments.data}, {arguments.split} split"
        write_gallery(
            arguments.report,
            report,
            captions.references,
            manifest.photos,
            title=title,
            baselines={f"CIDEr of {LABELS[name]}": score for name, score in rivals.items()},
            overwrite=arguments.overwrite,
        )
