"""Measures how often editing an attribute changes the caption: python scripts/experiments/editing.py MODEL DATA

Tries each strength on the validation split, then measures the chosen one on the test split.
"""

import argparse
import json

import numpy as np
import tensorflow as tf

from keras_vscap import CaptionDataset, Scorer, load_model
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.explaining.editing import Edits

STRENGTHS = (1, 4, 8, 12, 16, 32)
PLAUSIBLE, IMPLAUSIBLE = (0.2, 0.8), 0.01  # detected probabilities
KEPT_CIDER = 0.8  # the share of the unedited captions' CIDEr that the chosen strength must keep


class Trial:
    """One split, with a word for each photo and kind of edit. The words are the same at every strength."""

    def __init__(self, model, data, split):
        self.words, self.vocabulary = model.attribute_words, model.schema.vocabulary
        self.references = data.references(split)
        self.batches = [{name: batch[name] for name in ("regions", "mask")} for batch in data.features(split)]
        self.detected = np.concatenate([model.attributes(batch) for batch in self.batches])
        signature = model.schema.feature_signature | {"attributes": tf.TensorSpec([None, len(self.words)])}
        self.search = tf.function(lambda f: model.search(f, DecodingOptions())["tokens"], [signature], autograph=False)
        self.ids = np.array([self.vocabulary.ids[word] for word in self.words])
        self.tokens = self.decode(self.detected)
        said = (self.tokens[:, :, None] == self.ids).any(axis=1)  # [images, attributes]
        eligible = {
            "raise plausible": ~said & (self.detected >= PLAUSIBLE[0]) & (self.detected <= PLAUSIBLE[1]),
            "raise implausible": ~said & (self.detected < IMPLAUSIBLE),
            "suppress": said,
        }
        random = np.random.default_rng(0)
        self.chosen = {
            kind: {image: random.choice(np.flatnonzero(row)) for image, row in enumerate(rows) if row.any()}
            for kind, rows in eligible.items()
        }

    def decode(self, attributes):
        parts = np.split(attributes, np.cumsum([len(batch["mask"]) for batch in self.batches])[:-1])
        pairs = zip(self.batches, parts, strict=True)
        return np.concatenate([self.search(batch | {"attributes": part})[:, 0] for batch, part in pairs])

    def measure(self, kind, strength):
        chosen, attributes = self.chosen[kind], self.detected.copy()
        for image, column in chosen.items():
            edit = {"suppressed" if kind == "suppress" else "raised": self.words[column]}
            attributes[image] = Edits.of(**edit, strength=strength).apply(attributes[image], self.words)
        images = list(chosen)
        before, after = self.tokens[images], self.decode(attributes)[images]
        uses = (after == self.ids[list(chosen.values()), None]).sum(axis=1)
        worked = np.mean(uses == 0 if kind == "suppress" else uses > 0)
        names = np.array(list(self.references))[images].tolist()
        scorer = Scorer({name: self.references[name] for name in names})

        def cider(tokens):
            return scorer.score(dict(zip(names, self.vocabulary.decode(tokens), strict=True))).scores["CIDEr"]

        figures = {
            "worked": 100 * worked,
            "margin": 196 * np.sqrt(worked * (1 - worked) / len(images)),  # of the 95% interval
            "changed": 100 * np.mean((before != after).any(axis=1)),
            "repeated": 100 * np.mean(uses > 1),
            "CIDEr before": cider(before),
            "CIDEr after": cider(after),
        }
        rounded = {name: round(float(value), 1) for name, value in figures.items()}
        return {"edit": kind, "strength": strength, "photos": len(images), **rounded}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--strengths", type=float, nargs="+", default=STRENGTHS)
    arguments = parser.parse_args(argv)
    model = load_model(arguments.model)
    data = CaptionDataset(arguments.data, schema=model.schema)

    def measured(split, kinds, strengths):
        trial = Trial(model, data, split)
        for kind in filter(trial.chosen.get, kinds):
            for strength in strengths:
                row = trial.measure(kind, strength)
                print(json.dumps({"split": split, **row}), flush=True)
                yield row

    tried = list(measured("val", ["raise plausible", "suppress"], arguments.strengths))
    harmful = {row["strength"] for row in tried if row["CIDEr after"] < KEPT_CIDER * row["CIDEr before"]}
    strength = max(set(arguments.strengths) - harmful, default=min(arguments.strengths))
    return list(measured("test", ["raise plausible", "raise implausible", "suppress"], sorted({1, strength})))


if __name__ == "__main__":
    main()
