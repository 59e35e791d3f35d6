"""Compares an untouched model, training from scratch and fine-tuning, on a small sample of COCO.

python -m scripts.experiments.fine_tuning SAMPLE MODEL [--split val|test] [--out FOLDER] [--set KEY=VALUE ...]

SAMPLE has captions_train2017.json and images/. Thirty photos are for validation. The others are tested in four folds,
each by models that learnt from the other three. `--split val` trains the first fold alone and tests nothing, so choose
settings with it. Run the command again to carry on after an interruption.
"""

import argparse
import hashlib
import logging
from pathlib import Path

import keras_vscap
from keras_vscap.models import FAMILIES
from keras_vscap.text.word_counts import survey
from tfrecords_tools.captions import read_captions
from tfrecords_tools.manifest import MANIFEST_NAME

CAPTIONS = "captions_train2017.json"
VALIDATION_PHOTOS, FOLDS = 30, 4
METRICS = ("CIDEr", "BLEU-4", "ROUGE-L")


def prepare_fold(sample, fold, out, backbone, grid):
    data = out / f"data-{fold}"
    if (data / MANIFEST_NAME).exists():
        return data
    images = {caption.image for caption in read_captions(sample / CAPTIONS).captions}
    shuffled = sorted(images, key=lambda image: hashlib.sha256(image.encode()).digest())
    splits = {"val": shuffled[:VALIDATION_PHOTOS], "test": shuffled[VALIDATION_PHOTOS + fold :: FOLDS]}
    lists = {split: out / f"{split}-{fold}.txt" for split in splits}
    for split, path in lists.items():
        path.write_text("\n".join(splits[split]))
    keras_vscap.prepare(sample / CAPTIONS, sample / "images", data, lists=lists, backbone=backbone, grid=grid)
    return data


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("model")
    parser.add_argument("--split", choices=["val", "test"], default="val")
    parser.add_argument("--out", type=Path, default=Path("runs/fine-tuning"))
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for the fine-tuning runs")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("keras_vscap").setLevel(logging.INFO)

    out, settings = arguments.out, dict(setting.split("=") for setting in arguments.set)
    out.mkdir(parents=True, exist_ok=True)
    start = keras_vscap.load_model(arguments.model)
    family, encoder = next(name for name, kind in FAMILIES.items() if type(start) is kind), start.schema.encoder
    references, results = {}, {"untouched": {}, "from scratch": {}, "fine-tuned": {}}
    for fold in range(FOLDS if arguments.split == "test" else 1):
        data = prepare_fold(arguments.sample, fold, out, encoder.backbone, encoder.grid)
        scratch, tuned = out / f"scratch-{fold}", out / "-".join([f"tuned-{fold}", *arguments.set])
        keras_vscap.train(data, scratch, model=family)
        keras_vscap.train(data, tuned, init=arguments.model, **settings)
        references |= keras_vscap.CaptionDataset(data).references(arguments.split)
        for captions, model in zip(results.values(), (start, scratch, tuned), strict=True):
            captions |= keras_vscap.evaluate(model, data, arguments.split, meteor=False).results

    scorer = keras_vscap.Scorer(references)
    reports = {name: scorer.score(captions) for name, captions in results.items()}
    print(f"{len(references)} {arguments.split} photos, with 95% intervals\n")
    print("| |", " | ".join(METRICS), "|\n" + "|---" * (1 + len(METRICS)) + "|")
    for name, report in reports.items():
        print(f"| {name} |", " | ".join(f"{report.scores[metric]:.1f}" for metric in METRICS), "|")
    for name in ("untouched", "from scratch"):
        gaps = reports["fine-tuned"].compare(reports[name])
        cells = ("{:+.1f} ({:+.1f} to {:+.1f})".format(*gaps[metric]) for metric in METRICS)
        print(f"| fine-tuned − {name} |", " | ".join(cells), "|")
    written = survey(list(results["fine-tuned"].values()), punctuation=False).words
    print("\nNew words written:", *(word.key for word in written if word.key not in start.schema.vocabulary.ids))


if __name__ == "__main__":
    main()
