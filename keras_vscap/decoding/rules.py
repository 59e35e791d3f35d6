"""Which words may come next."""

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text import END, FIRST_WORD, PAD, UNKNOWN

NEVER = -1e4  # added to a log-probability; it fits in float16


def known(ids: tf.Tensor, size: int) -> tf.Tensor:
    """To a decoder, all words outside its vocabulary are the unknown word."""
    return tf.where(ids < size, ids, UNKNOWN)


def never_emitted(size: int) -> np.ndarray:
    """Rules out padding, the start token and the unknown word."""
    ids = np.arange(size)
    return np.where((ids < FIRST_WORD) & (ids != END), NEVER, 0).astype(np.float32)


def penalties(tokens: tf.Tensor, step: tf.Tensor, size: int, options: DecodingOptions) -> tf.Tensor:
    """To add to the scores [rows, size] of word number `step`, given the buffer `tokens` [rows, steps]."""
    is_end = (np.arange(size) == END).astype(np.float32)
    too_early = tf.cast(step < options.min_length, tf.float32)
    must_end = tf.cast(step >= tokens.shape[1] - 1, tf.float32)
    penalty = never_emitted(size) + NEVER * (too_early * is_end + must_end * (1 - is_end))
    if 0 < options.no_repeat_ngram < tokens.shape[1]:
        # Twice as bad as ending early, which is what is left when every word would repeat.
        penalty += 2 * NEVER * _repeats(tokens, step, size, options.no_repeat_ngram)
    return penalty


def _repeats(tokens: tf.Tensor, step: tf.Tensor, size: int, order: int) -> tf.Tensor:
    """1 for the words that would complete an n-gram that the row already has."""
    starts = tokens.shape[1] - order + 1
    completions = tokens[:, order - 1 :]  # [rows, starts]; padding where nothing is written yet
    for offset in range(order - 1):
        recent = tf.gather(tokens, [tf.maximum(step - order + 1 + offset, 0)], axis=1)
        completions = tf.where(tokens[:, offset : offset + starts] == recent, completions, PAD)
    rows = tf.shape(tokens)[0]
    places = tf.reshape(completions + size * tf.range(rows)[:, None], [-1, 1])
    hits = tf.scatter_nd(places, tf.ones_like(places[:, 0], tf.float32), [rows * size])
    return tf.reshape(tf.minimum(hits, 1.0), [rows, size])
