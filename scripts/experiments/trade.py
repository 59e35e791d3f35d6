"""Fine-tunes a model on a shop's titles or on a few corrections, and measures what it learns and what it forgets.

python scripts/experiments/trade.py titles FASHION_FOLDER COCO_DATA [--model default] [--split test]
python scripts/experiments/trade.py corrections THINGS_FOLDER COCO_DATA [--model mobile]

COCO_DATA is prepared with the model's backbone. Its validation split shows the forgetting.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import keras_vscap
from keras_vscap.decoding.options import UNSURE, DecodingOptions
from keras_vscap.metrics.word_errors import content_words
from keras_vscap.workflows.baselines import cider

COLOURS = content_words(
    "black white blue grey red brown green pink purple yellow orange silver beige maroon gold navy cream"
)
THINGS = ("dragonfly", "euphonium", "hedgehog", "lotus", "metronome")
# Model-labelled, from the things' names alone. Each photo gets a wording of its own, which it has to be known by.
WORDINGS = ("A {}.", "A {} seen up close.", "A {} in good light.", "One small {}.", "A photo of a single {}.")


def captioned(model, data: Path, split: str):
    """Each photo's caption and references, by its name, and the share that is marked unsure."""
    data = keras_vscap.CaptionDataset(data, schema=model.schema)
    found = [best for batch in data.features(split) for (best,) in model.decode(batch, DecodingOptions())]
    references = data.references(split)
    texts = {image: best.text for image, best in zip(references, found, strict=True)}
    return texts, references, np.mean([best.confidence < UNSURE for best in found])


def tuned(captions: Path, photos: Path, model: str, out: Path):
    if not (out / "data/manifest.json").exists():
        keras_vscap.prepare(captions, photos, out / "data", backbone=model)
    keras_vscap.train(out / "data", out / "run", init=model)
    return keras_vscap.load_model(out / "run")


def titles(source: Path, start: str, split: str, out: Path):
    model = tuned(source / "captions.jsonl", source / "photos", start, out)
    texts, references, marked = captioned(model, out / "data", split)
    colours = {image: content_words(title) & COLOURS for image, (title, *_) in references.items()}
    right = np.mean([bool(content_words(texts[image]) & own) for image, own in colours.items() if own])
    print(f"CIDEr {cider(texts, references):.1f}, right colour {right:.0%}, unsure {marked:.0%}")
    return model


def corrections(source: Path, start: str, split: str, out: Path):
    """It learns from five photos of each thing, and the other five show what carries over."""
    rows = [json.loads(line) for line in (source / "labels.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["label"] in THINGS and row["source"] == "caltech"]
    rows.sort(key=lambda row: (row["split"], row["label"]))
    lines = [
        f"{row['file_name']},{WORDINGS[number % 5].format(row['label'])},{'train' if row['split'] == 'val' else 'test'}"
        for number, row in enumerate(rows)
    ]
    (out / "captions.csv").write_text("\n".join(["image,caption,split", *lines]))
    model = tuned(out / "captions.csv", source / "photos", start, out)
    texts, references, _ = captioned(model, out / "data", "train")
    print(f"Learnt: {sum([text] == references[image] for image, text in texts.items())} of {len(texts)}")
    texts, _, marked = captioned(model, out / "data", "test")
    named = [row["label"] in texts[row["file_name"]] for row in rows if row["split"] == "test"]
    print(f"Like photos: {sum(named)} of {len(named)} named, unsure {marked:.0%}")
    return model


def main() -> None:
    tasks = {"titles": titles, "corrections": corrections}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("source", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", choices=["val", "test"], default="val", help="of the titles")
    parser.add_argument("--out", type=Path, default=Path("runs/trade"))
    arguments = parser.parse_args()
    (out := arguments.out / f"{arguments.task}-{Path(arguments.model).stem}").mkdir(parents=True, exist_ok=True)
    after = tasks[arguments.task](arguments.source, arguments.model, arguments.split, out)
    for name, model in (("before", keras_vscap.load_model(arguments.model)), ("after", after)):
        texts, references, marked = captioned(model, arguments.coco, "val")
        print(f"COCO {name}: CIDEr {cider(texts, references):.1f}, unsure {marked:.0%}", flush=True)


if __name__ == "__main__":
    main()
