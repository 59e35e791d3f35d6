"""Measures how often editing an attribute changes the caption: python scripts/experiments/editing.py MODEL DATA"""

import argparse
import json

import numpy as np
import tensorflow as tf

from keras_vscap import CaptionDataset, Scorer, load_model
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.explaining.editing import Edits
from keras_vscap.text import PAD
from keras_vscap.vision.regions import most_attended

PLAUSIBLE, IMPLAUSIBLE = (0.2, 0.8), 0.01  # detected probabilities


class Trial:
    """One split, with a word for each photo and kind of edit."""

    def __init__(self, model, data, split):
        self.model, self.words, self.references = model, model.attribute_words, data.references(split)
        self.ids = np.array([model.schema.vocabulary.ids.get(word, -1) for word in self.words])
        self.batches = [{name: batch[name] for name in ("regions", "mask")} for batch in data.features(split)]
        self.detected = np.concatenate([model.attributes(batch) for batch in self.batches])
        signature = model.schema.feature_signature | {"attributes": tf.TensorSpec([None, len(self.words)])}
        self.search = tf.function(lambda f: model.search(f, DecodingOptions())["tokens"], [signature], autograph=False)
        self.tokens = self.decode(self.detected)
        said = (
            self.word_ids(self.tokens)[:, :, None] == [model.schema.vocabulary.ids.get(word, -1) for word in self.words]
        ).any(axis=1)  # [images, attributes]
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

    def word_ids(self, tokens):
        """However a word is spelled."""
        return self.model.schema.vocabulary.word_ids(tokens)

    def parts(self, values):
        return np.split(values, np.cumsum([len(batch["mask"]) for batch in self.batches])[:-1])

    def decode(self, attributes):
        pairs = zip(self.batches, self.parts(attributes), strict=True)
        return np.concatenate([self.search(batch | {"attributes": part})[:, 0] for batch, part in pairs])

    def attended(self, attributes):
        """Each token's most attended region, with the words held to the unedited captions."""
        regions = []
        for batch, part, tokens in zip(self.batches, self.parts(attributes), self.parts(self.tokens), strict=True):
            context, captions = self.model.context(batch | {"attributes": part}), tf.constant(tokens[:, None])
            forced = teacher_force(self.model, context, captions, tf.zeros_like(captions[..., 0]))
            regions.append(forced.unpack(most_attended(forced.notes["attention"]), captions)[:, 0])
        return np.concatenate(regions)

    def measure(self, kind, strength):
        chosen, attributes = self.chosen[kind], self.detected.copy()
        for image, column in chosen.items():
            edit = {"suppressed" if kind == "suppress" else "raised": self.words[column]}
            attributes[image] = Edits.of(**edit, strength=strength).apply(attributes[image], self.words)
        images = list(chosen)
        before, after = self.tokens[images], self.decode(attributes)[images]
        uses = (self.word_ids(after) == self.ids[list(chosen.values()), None]).sum(axis=1)
        worked = np.mean(uses == 0 if kind == "suppress" else uses > 0)
        moved = (self.attended(attributes) != self.attended(self.detected))[images][before != PAD]
        names = np.array(list(self.references))[images].tolist()
        scorer = Scorer({name: self.references[name] for name in names})

        def cider(tokens):
            captions = self.model.schema.vocabulary.decode(tokens)
            return scorer.score(dict(zip(names, captions, strict=True))).scores["CIDEr"]

        figures = {
            "worked": 100 * worked,
            "margin": 196 * np.sqrt(worked * (1 - worked) / len(images)),  # of the 95% interval
            "repeated": 100 * np.mean(uses > 1),
            "attention moved": 100 * moved.mean(),
            "CIDEr before": cider(before),
            "CIDEr after": cider(after),
        }
        rounded = {name: round(float(value), 1) for name, value in figures.items()}
        return {"edit": kind, "photos": len(images), **rounded}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="val")
    parser.add_argument("--strength", type=float, default=1)
    arguments = parser.parse_args(argv)
    model = load_model(arguments.model)
    trial = Trial(model, CaptionDataset(arguments.data, schema=model.schema), arguments.split)
    rows = [trial.measure(kind, arguments.strength) for kind, chosen in trial.chosen.items() if chosen]
    print(*map(json.dumps, rows), sep="\n")
    return rows


if __name__ == "__main__":
    main()
