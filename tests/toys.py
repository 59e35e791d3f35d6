"""Tiny models and random batches."""

import keras
import numpy as np
import tensorflow as tf

from keras_vscap import VSLSTM
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.confidence import Calibration, Domain
from keras_vscap.text import END, FIRST_WORD
from keras_vscap.text.tokens import Token
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.vision.description import EncoderDescription
from tests.cells.equations import affine, lstm, scramble, sigmoid, softmax  # noqa: F401

FEATURE_SIZE = 6
SIZES = {"hidden_size": 8, "embedding_size": 5, "region_size": 7, "attention_size": 4, "context_size": 9}
NO_DROPOUT = {f"{kind}_dropout": 0 for kind in ("embedding", "attribute", "feature", "output")}
EVERYTHING = Domain(np.zeros(FEATURE_SIZE, "f2"), np.zeros((1, FEATURE_SIZE), "f2"), 1e-6)


def toy_schema(words=6, max_length=5, **labels):
    entries = tuple(Token(f"w{n}", f"W{n}") for n in range(words))
    encoder = EncoderDescription(identity="toy", feature_size=FEATURE_SIZE)
    return Schema(encoder, Vocabulary(entries, max_length), **labels)


def toy_model(family=VSLSTM, schema=None, seed=0, is_calibrated=False, **settings):
    keras.utils.set_random_seed(seed)
    sizes = {name: size for name, size in SIZES.items() if name in family.Settings.field_names()}
    model = scramble(family(schema or toy_schema(), **sizes | settings), seed)
    if is_calibrated:
        model.calibration = Calibration((EVERYTHING,))
    return model


def toy_batch(schema, images=3, regions=4, captions=2, seed=0):
    """Region counts and caption lengths vary, and the last image lacks its last caption."""
    random = np.random.default_rng(seed)
    limit = schema.vocabulary.max_length
    tokens = np.zeros((images, captions, limit + 1), np.int32)
    for row in tokens.reshape(-1, limit + 1)[: -1 if captions > 1 else None]:
        length = random.integers(1, limit + 1)
        row[:length], row[length] = random.integers(FIRST_WORD, len(schema.vocabulary), length), END
    batch = {
        "regions": random.normal(size=(images, regions, FEATURE_SIZE)).astype(np.float32),
        "mask": np.arange(regions) < regions - np.arange(images)[:, None] % regions,
        "captions": tokens,
    }
    if schema.styles:
        batch["styles"] = random.integers(0, len(schema.styles) + 1, (images, captions), np.int32)
    if schema.tags:
        batch["tags"] = random.integers(0, len(schema.tags), tokens.shape, np.int32)
    return {name: tf.constant(values) for name, values in batch.items()}
