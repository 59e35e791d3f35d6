"""An untrained model that takes photos, for the tests of explanations and of the demo."""

from dataclasses import replace

import numpy as np

from keras_vscap import VSCRUR
from keras_vscap.text.tokens import Token
from keras_vscap.text.vocabulary import Vocabulary
from tests.toys import FEATURE_SIZE, toy_model, toy_schema
from tfrecords_tools.records import Regions

AWKWARD = ("$\\nope{$", "<img src=x>", "{{x}}${y}", "**b**&amp;")  # formulas, markup and templates


class BoxEncoder:
    """The whole photo and two boxes, with features that depend on the photo's colour."""

    image_size, batch_size = 8, 1
    boxes = np.array([[0, 0, 1, 1], [0, 0, 0.5, 0.25], [0.5, 0.5, 1, 1]], np.float32)

    def __init__(self, count):
        self.count = count

    def __call__(self, pixels):
        vectors = np.random.default_rng(int(pixels.mean())).normal(size=(3, FEATURE_SIZE))
        return [Regions(vectors[: self.count], self.boxes[: self.count])]


def box_model(family=VSCRUR, regions=3, words=AWKWARD, **settings):
    """On boxes, with styles and parts of speech."""
    schema = toy_schema(styles=("plain", "<i>fancy</i>"), tags=("NOUN", "VERB"))
    vocabulary = Vocabulary(tuple(Token(word, word) for word in words), 5)
    schema = replace(schema, vocabulary=vocabulary, encoder=replace(schema.encoder, regions={"kind": "boxes"}))
    model = toy_model(family, schema, **settings)
    model.image_encoder = lambda: BoxEncoder(regions)
    return model
