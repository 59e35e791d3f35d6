"""The names and attributes that a model is sure of, as rows of UTF-8 among zeros."""

import numpy as np
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Decoder, Features
from keras_vscap.decoding.naming import Chosen
from keras_vscap.decoding.request import Request
from keras_vscap.text.names import MAX_NAME_BYTES, as_letters

MOST_ATTRIBUTES = 8


def keyword_count(schema: Schema) -> int:
    return min(MOST_ATTRIBUTES, len(schema.attributes)) + (2 if schema.names else 0)


def keywords(decoder: Decoder, features: Features, name: Chosen | None, request: Request) -> tf.Tensor:
    """uint8 [images, keywords, bytes], the name first. On a strange picture, no attribute is sure."""
    schema = decoder.schema
    # A model that knows names can tell which attributes are things, and not such words as "sitting" and "next".
    is_wanted = np.array([bool(role) or not schema.names for role in schema.attribute_roles], np.float32)
    familiarity = tf.reduce_max(decoder.familiarity(features), axis=1, keepdims=True)
    chances = _as_singulars(features["attributes"], schema)
    chances *= familiarity * is_wanted * request.get("allowed_attributes", 1.0)
    if name is not None:  # which would be other words for the named thing, or mistakes for it
        chances *= 1 - tf.gather(schema.attributes_replaced, name.slot)

    chances, columns = tf.math.top_k(chances, min(MOST_ATTRIBUTES, len(is_wanted)))
    letters = tf.cast(tf.gather(as_letters(schema.attributes), columns), tf.int32)
    letters *= tf.cast(chances >= schema.constants.least_keyword_chance, tf.int32)[:, :, None]
    if name is not None:
        letters = tf.pad(letters, [[0, 0], [0, 0], [0, MAX_NAME_BYTES - letters.shape[2]]])
        letters = tf.concat([name.keywords, letters], axis=1)
    return tf.cast(letters, tf.uint8)


def _as_singulars(chances: tf.Tensor, schema: Schema) -> tf.Tensor:
    """Where "dog" and "dogs" are both attributes, "dog" gets the higher of their chances, and "dogs" gets none."""
    columns = {word: column for column, word in enumerate(schema.attributes)}
    plural_of, is_kept = np.arange(len(columns)), np.ones(len(columns), np.float32)
    own_names = {name.text for name in schema.names}  # such as "glasses", which is not more than one glass
    for name in schema.names:
        if name.text in columns and name.plural in columns and name.plural not in own_names:
            plural_of[columns[name.text]] = columns[name.plural]
            is_kept[columns[name.plural]] = 0
    return tf.maximum(chances, tf.gather(chances, plural_of.astype(np.int32), axis=1)) * is_kept
