"""Which tokens may come next. Lengths and repeats are counted in words."""

from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.decoding.chunks import likeliest
from keras_vscap.decoding.request import (
    IS_FREE,
    MAY_NOT_END,
    MAY_NOT_START_A_WORD,
    MUST_END,
    MUST_START_A_WORD,
    Request,
)
from keras_vscap.text import END, FIRST_WORD, PAD, START
from keras_vscap.text.attributes import is_content_word

NEVER = -1e4  # added to a log-probability; it fits in float16
FORBIDDEN = -(10**9)  # worse than any number of those. A whole number, since a float16 export would cut it short

Progress = dict[str, tf.Tensor]  # what the rules keep of each row's caption: each [rows]


def never_emitted(size: int) -> np.ndarray:
    """Rules out padding, the start token and the unknown word."""
    ids = np.arange(size)
    return np.where((ids < FIRST_WORD) & (ids != END), NEVER, 0).astype(np.float32)


def forbid_unless(is_allowed: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(is_allowed, 0, FORBIDDEN), tf.float32)


class Branches(NamedTuple):
    """The moves that each row may make next: [rows, branches], or what broadcasts to it."""

    gains: tf.Tensor
    moves: tf.Tensor
    progress: Progress  # before the move


class Rules:
    """The limits on lengths and repeats. A move is a token, and all of an image's rows compete in one beam."""

    def __init__(self, schema: Schema, request: Request) -> None:
        self.vocabulary, self.constants, self.request = schema.vocabulary, schema.constants, request
        self.has_phrases = "beams" in request
        self.steps, word_counts = keras.ops.shape(request["stages"])
        self.most_words = word_counts - 1

        size, starts = len(self.vocabulary), self.vocabulary.starts_word
        is_end = np.arange(size) == END
        ruled_out = {
            MUST_END: ~is_end,
            MUST_START_A_WORD: 1 - starts,
            MAY_NOT_END: is_end,
            IS_FREE: np.zeros(size),
            MAY_NOT_START_A_WORD: starts,
        }
        by_stage = np.array([ruled_out[stage] for stage in sorted(ruled_out)], np.float32)
        self._by_stage = never_emitted(size) + NEVER * by_stage

    def start(self, count: tf.Tensor | int) -> Progress:
        return {"words": tf.zeros([count], tf.int32)}

    def restarted(self, step: tf.Tensor, last: tf.Tensor, states: Any, first_states: Any) -> tuple[tf.Tensor, Any]:
        """The word and the states that the decoder reads. After a prefix that ends a sentence, it starts afresh."""
        if "restart_step" not in self.request:
            return last, states
        restarts = step == self.request["restart_step"]
        return tf.nest.map_structure(partial(tf.where, restarts), (0 * last + START, first_states), (last, states))

    def penalties(self, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """To add to the scores [rows, vocabulary] of token number `step`, given the buffer `tokens` [rows, steps]."""
        size, stages = len(self.vocabulary), tf.gather(self.request["stages"], step)
        penalty = tf.gather(self._by_stage, tf.gather(stages, progress["words"]))
        repeats = []  # the tokens that would repeat something, among padding
        if "no_repeat_ngram" in self.request:
            starts = self.vocabulary.word_starts(tokens)
            repeats.append(_repeats(tokens, starts, step, self.request["no_repeat_ngram"]))
        if "says_once" in self.request:
            is_content = [token.is_word and is_content_word(token.key) for token in self.vocabulary.tokens]
            is_said_once = tf.gather(np.array([False] * FIRST_WORD + is_content, np.int32), tokens)
            repeats.append(tokens * is_said_once * self.request["says_once"])
        for ids in repeats:
            # Twice as bad as ending early, which is what is left when every word would repeat.
            penalty += 2 * NEVER * _marked(ids, size)
        return penalty

    def branches(
        self, scores: tf.Tensor, progress: Progress, tokens: tf.Tensor, step: tf.Tensor, count: int
    ) -> Branches:
        """Each row's `count` best moves, by the log-probabilities `scores` [rows, vocabulary]."""
        return Branches(*likeliest(scores + self.penalties(progress, tokens, step), count), as_columns(progress))

    def advance(self, progress: Progress, moves: tf.Tensor) -> tuple[tf.Tensor, Progress]:
        """The token that each move writes, and the progress after it. A caption's first token starts a word."""
        words = progress["words"] + tf.gather(self.vocabulary.starts_word, moves)
        return moves, progress | {"words": tf.minimum(tf.maximum(words, 1), self.most_words)}

    def beam_of(self, progress: Progress) -> tf.Tensor:
        return tf.zeros_like(progress["words"])


def as_columns(progress: Progress) -> Progress:
    return {name: values[:, None] for name, values in progress.items()}


def _repeats(tokens: tf.Tensor, starts: tf.Tensor, step: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    """The tokens that would start the last word of an n-gram that the row already has. For an order of 0, none."""
    places = tf.range(keras.ops.shape(tokens)[1])
    later_words = tf.reduce_sum(starts, axis=1, keepdims=True) - tf.cumsum(starts, axis=1)
    is_recent = (later_words < order - 1) & (tokens != PAD)  # [rows, steps]: the last n − 1 words' tokens

    sources = tf.maximum(places - places[:, None], 0)  # [lags, steps]: the place so far back, counted from 1
    lagged = tf.gather(tf.pad(tokens, [[0, 0], [1, 0]]), sources, axis=1)
    differs = tf.expand_dims(is_recent, 1) & (lagged != tf.expand_dims(tokens, 1))
    differences = tf.reduce_sum(tf.cast(differs, tf.int32), axis=2)
    followers = tf.gather(tf.pad(tokens * starts, [[0, 0], [1, 0]]), tf.maximum(step - places, 0), axis=1)
    return tf.where(differences == 0, followers, PAD) * tf.minimum(order, 1)


def _marked(tokens: tf.Tensor, size: int) -> tf.Tensor:
    """1 for each token that a row has: [rows, size]."""
    rows = tf.shape(tokens)[0]
    cells = tf.reshape(tokens + size * tf.range(rows)[:, None], [-1, 1])
    hits = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.float32), [rows * size])
    return tf.reshape(tf.minimum(hits, 1.0), [rows, size])
