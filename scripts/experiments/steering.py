"""Measures whether steering holds, and what it costs: python scripts/experiments/steering.py MODEL DATA

Uses the validation split. The words about gender are those that docs/captioning.md gives.
"""

import argparse
import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from keras_vscap import CaptionDataset, Scorer, load_model
from keras_vscap.decoding.options import DecodingOptions

MANUAL = Path(__file__).parents[2] / "docs/captioning.md"
INCLUDED = ("window", "wooden", "looking", "trees", "outside", "sky", "background", "food")  # that models often omit
OTHER_PHOTOS = 12


def words_of(text):
    return re.findall(r"\w+", text.lower())


def obeys(caption, ban=(), include=(), prefix="", **_):
    words = set(words_of(caption))
    return caption.startswith(prefix) and words.isdisjoint(ban) and words >= {word.lower() for word in include}


def gendered_words():
    return re.search(r'GENDERED="(.*?)"', MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1].replace(",", " ").split()


class Trial:
    def __init__(self, model, data):
        self.model, self.references = model, list(data.references("val").values())
        batches = list(data.features("val"))
        self.features = {name: np.concatenate([batch[name] for batch in batches]) for name in ("regions", "mask")}
        self.photos = list(range(len(self.references)))
        self.plain = self.caption(self.photos, {})
        training = (caption for captions in data.references("train").values() for caption in captions)
        self.known_pairs = {pair for caption in training for pair in pairwise(["", *words_of(caption), ""])}

    def caption(self, photos, options):
        features = {name: values[photos] for name, values in self.features.items()}
        return [found[0].text for found in self.model.decode(features, DecodingOptions.of(options))]

    def mentioning(self, *words):
        return [photo for photo in self.photos if set(words) <= set(words_of(" ".join(self.references[photo])))]

    def measure(self, name, requests):
        """`requests` are pairs of photos and options. Prints the figures, and returns the captions."""
        rows = [
            (photo, options, caption)
            for photos, options in requests
            for photo, caption in zip(photos, self.caption(photos, options), strict=True)
        ]
        scorer = Scorer({str(number): self.references[row[0]] for number, row in enumerate(rows)})

        def cider(captions):
            return scorer.score({str(number): caption for number, caption in enumerate(captions)}).scores["CIDEr"]

        figures = {
            "held unasked": 100 * np.mean([obeys(self.plain[photo], **options) for photo, options, _ in rows]),
            "held": 100 * np.mean([obeys(caption, **options) for _, options, caption in rows]),
            "CIDEr before": cider(self.plain[photo] for photo, _, _ in rows),
            "CIDEr after": cider(caption for _, _, caption in rows),
        }
        if fits := [self.fits(word, caption) for _, options, caption in rows for word in options.get("include", ())]:
            figures["fits its neighbours"] = 100 * np.mean(fits)
        rounded = {name: round(float(value), 1) for name, value in figures.items()}
        print(json.dumps({"steering": name, "captions": len(rows), **rounded, "example": rows[0][2]}), flush=True)
        return [caption for _, _, caption in rows]

    def fits(self, word, caption):
        """Whether some training caption has the word after the same neighbour, and some before the same one."""
        return all(pair in self.known_pairs for pair in pairwise(["", *words_of(caption), ""]) if word in pair)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    arguments = parser.parse_args(argv)
    model = load_model(arguments.model)
    trial = Trial(model, CaptionDataset(arguments.data, schema=model.schema))

    neutral = trial.measure("ban gendered words", [(trial.photos, {"ban": gendered_words()})])
    instead = Counter(
        word for pair in zip(neutral, trial.plain, strict=True) for word in {*words_of(pair[0])} - {*words_of(pair[1])}
    )
    print(json.dumps({"written instead": dict(instead.most_common())}))
    trial.measure("prefix", [(trial.photos, {"prefix": "A photo of"})])
    described = [(photos, {"include": [word]}) for word in INCLUDED if (photos := trial.mentioning(word))]
    trial.measure("include a word of the references", described)
    trial.measure("include any word", [(trial.photos[:OTHER_PHOTOS], {"include": [word]}) for word in INCLUDED])


if __name__ == "__main__":
    main()
