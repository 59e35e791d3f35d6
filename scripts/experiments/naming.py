"""How often a model names what a photo shows, and what that costs it elsewhere.

python -m scripts.experiments.naming SHARED [--model MODEL] [--split val|test] [--only PART ...] [--captions FILE]

SHARED has things/, fashion/ and coco/, as docs/names.md describes. Models run as `vscap caption` runs them.
"""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import keras_vscap
from keras_vscap.metrics.chair import chair, read_objects

STOCK = re.compile("sitting on top of|close up of|next to each other|in front of a building")
COLOURS = {"black", "white", "red", "green", "blue", "yellow", "orange", "brown", "pink", "purple", "grey"}


def rows_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def words(text):
    return " ".join(re.findall(r"[a-z']+", text.lower()))


def has_any(caption, names):
    """As whole words, in the singular or the plural."""
    return any(f" {words(name)}{ending} " in f" {words(caption)} " for name in names for ending in ("", "s", "es"))


def auroc(scores, is_positive):
    positives, negatives = scores[is_positive], scores[~is_positive]
    return stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


def stock_share(captions):
    return np.mean([bool(STOCK.search(caption.lower())) for caption in captions])


class Experiment:
    def __init__(self, shared, model, split):
        self.shared, self.model, self.split, self.written = (
            shared,
            keras_vscap.load_model(model, precision="auto"),
            split,
            {},
        )
        self.labels, self.classes = (
            rows_of(shared / "things/labels.jsonl"),
            json.loads((shared / "things/classes.json").read_bytes()),
        )
        self.coco_rows = [row for row in rows_of(shared / "coco/captions.jsonl") if row["split"] == split]

    def best(self, folder, rows, **options):
        photos = [self.shared / folder / "photos" / row["file_name"] for row in rows]
        found = [candidates[0] for candidates in self.model.candidates(photos, **options)]
        if not options:
            self.written |= {
                f"{folder}/{photo.name}": best._asdict() for photo, best in zip(photos, found, strict=True)
            }
        return found

    def things(self):
        rows = [row for row in self.labels if row["split"] == self.split]
        found, classes = self.best("things", rows), [self.classes[row["label"]] for row in rows]
        is_exact = np.array([has_any(best.text, own["names"]) for best, own in zip(found, classes, strict=True)])
        is_named = is_exact | [has_any(best.text, own["kinds"]) for best, own in zip(found, classes, strict=True)]
        confidences = np.array([best.confidence for best in found])
        stock = stock_share(best.text for best in found)
        return {
            "photos": len(rows),
            "named": is_named.mean(),
            "exactly": is_exact.mean(),
            "stock": stock,
            "AUROC": auroc(confidences, is_named),
        }

    def coco(self):
        references = {row["file_name"]: row["text"] for row in self.coco_rows}
        results = {image: best.text for image, best in zip(references, self.best("coco", self.coco_rows), strict=True)}
        cider = keras_vscap.Scorer(references).score(results).scores["CIDEr"]
        invented = chair(results, references, read_objects(self.shared / "coco/objects.json"))["CHAIRs"]
        return {
            "photos": len(results),
            "CIDEr": cider,
            "invents": invented / 100,
            "stock": stock_share(results.values()),
        }

    def colours(self):
        """Of the products that are not white, like their background: whether a caption's colours include theirs."""
        rows = [row for row in rows_of(self.shared / "fashion/captions.jsonl") if row["split"] == self.split]
        rows = [row for row in rows if row["colour"].lower().split()[-1] in COLOURS - {"white"}]
        stated = [
            COLOURS & set(words(best.text).replace("gray", "grey").split()) for best in self.best("fashion", rows)
        ]
        is_right = [row["colour"].lower().split()[-1] in own for row, own in zip(rows, stated, strict=True) if own]
        return {"photos": len(rows), "with a colour": len(is_right), "right": np.mean(is_right)}

    def lists(self):
        """ImageNet's breeds and birds as a user's list, on its one photo of each, and on COCO's with no such animal."""
        objects, figures = read_objects(self.shared / "coco/objects.json"), {}
        for animal in ("dog", "bird"):
            rows = [
                row
                for row in self.labels
                if row["source"] == "imagenet" and animal in self.classes[row["label"]]["kinds"]
            ]
            names = [row["label"] for row in rows]
            found = self.best("things", rows, names=names)
            others = [row for row in self.coco_rows if animal not in objects.get(row["file_name"], ())]
            figures[f"of {len(rows)} {animal}s"] = np.mean(
                [has_any(best.text, [name]) for best, name in zip(found, names, strict=True)]
            )
            figures[f"COCO, no {animal}"] = np.mean(
                [has_any(best.text, names) for best in self.best("coco", others, names=names)]
            )
        return figures

    def examples(self):
        """Each Caltech class from its five photos in the other split, under a name that no model knows."""
        rows = [row for row in self.labels if row["source"] == "caltech"]
        names = {label: f"Name{number}" for number, label in enumerate(sorted({row["label"] for row in rows}))}
        with tempfile.TemporaryDirectory() as folder:
            for row in rows:
                if row["split"] != self.split:
                    Path(folder, names[row["label"]]).mkdir(exist_ok=True)
                    shutil.copy(self.shared / "things/photos" / row["file_name"], Path(folder, names[row["label"]]))
            rows = [row for row in rows if row["split"] == self.split]
            found, elsewhere = self.best("things", rows, names=folder), self.best("coco", self.coco_rows, names=folder)
        is_right = [
            re.findall(r"Name\d+", best.text) == [names[row["label"]]] for best, row in zip(found, rows, strict=True)
        ]
        return {
            "photos": len(rows),
            "right": np.mean(is_right),
            "COCO with one": np.mean(["Name" in best.text for best in elsewhere]),
        }


PARTS = ("things", "coco", "colours", "lists", "examples")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", choices=("val", "test"), default="val")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--captions", type=Path, help="a JSON file to keep the captions in")
    arguments = parser.parse_args()
    experiment = Experiment(arguments.shared, arguments.model, arguments.split)
    for part in arguments.only:
        print(part, ", ".join(f"{name} {value:.4g}" for name, value in getattr(experiment, part)().items()), flush=True)
    if arguments.captions:
        arguments.captions.write_text(json.dumps(experiment.written))


if __name__ == "__main__":
    main()
