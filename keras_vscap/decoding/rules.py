"""Which tokens may come next. Lengths and repeats are counted in words."""

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.vocabulary import Vocabulary

NEVER = -1e4  # added to a log-probability; it fits in float16


def most_steps(vocabulary: Vocabulary, options: DecodingOptions) -> int:
    """With the end token."""
    return _most_words(vocabulary, options) + vocabulary.spare_tokens + 1


def never_emitted(size: int) -> np.ndarray:
    """Rules out padding, the start token and the unknown word."""
    ids = np.arange(size)
    return np.where((ids < FIRST_WORD) & (ids != END), NEVER, 0).astype(np.float32)


def penalties(tokens: tf.Tensor, step: tf.Tensor, vocabulary: Vocabulary, options: DecodingOptions) -> tf.Tensor:
    """To add to the scores [rows, vocabulary] of token number `step`, given the buffer `tokens` [rows, steps]."""
    size, starts = len(vocabulary), vocabulary.word_starts(tokens)
    is_end = np.arange(size) == END
    too_short, free, full, out_of_steps = is_end, np.zeros(size), vocabulary.starts_word, ~is_end
    by_stage = never_emitted(size) + NEVER * np.array([too_short, free, full, out_of_steps], np.float32)

    words = tf.reduce_sum(starts, axis=1)
    stage = sum(tf.cast(words >= limit, tf.int32) for limit in (options.min_length, _most_words(vocabulary, options)))
    stage = tf.maximum(stage, 3 * tf.cast(step >= tokens.shape[1] - 1, tf.int32))
    penalty = tf.gather(by_stage, stage)
    if options.no_repeat_ngram:
        # Twice as bad as ending early, which is what is left when every word would repeat.
        penalty += 2 * NEVER * _repeats(tokens, starts, step, size, options.no_repeat_ngram)
    return penalty


def _most_words(vocabulary: Vocabulary, options: DecodingOptions) -> int:
    return options.max_length or max(vocabulary.max_length, options.min_length)


def _repeats(tokens: tf.Tensor, starts: tf.Tensor, step: tf.Tensor, size: int, order: int) -> tf.Tensor:
    """1 for the tokens that would start the last word of an n-gram that the row already has."""
    places = np.arange(tokens.shape[1])
    later_words = tf.reduce_sum(starts, axis=1, keepdims=True) - tf.cumsum(starts, axis=1)
    is_recent = (later_words < order - 1) & (tokens != PAD)  # [rows, steps]: the last n − 1 words' tokens

    sources = np.maximum(places - places[:, None], 0)  # [lags, steps]: the place so far back, counted from 1
    lagged = tf.gather(tf.pad(tokens, [[0, 0], [1, 0]]), sources, axis=1)
    differences = tf.reduce_sum(tf.cast(is_recent[:, None] & (lagged != tokens[:, None]), tf.int32), axis=2)
    followers = tf.gather(tf.pad(tokens * starts, [[0, 0], [1, 0]]), tf.maximum(step - places, 0), axis=1)
    completions = tf.where(differences == 0, followers, PAD)  # [rows, lags]

    rows = tf.shape(tokens)[0]
    cells = tf.reshape(completions + size * tf.range(rows)[:, None], [-1, 1])
    hits = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.float32), [rows * size])
    return tf.reshape(tf.minimum(hits, 1.0), [rows, size])
