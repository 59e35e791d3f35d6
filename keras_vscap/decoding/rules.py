"""Which tokens may come next. Lengths and repeats are counted in words."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.chunks import likeliest
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.attributes import is_content_word
from keras_vscap.text.vocabulary import Vocabulary

COMPOUND_WORDS = 14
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

    beams = 1  # the first is for the rows that may end

    def __init__(self, vocabulary: Vocabulary, options: DecodingOptions, spare_steps: int = 0) -> None:
        self.vocabulary, self._no_repeat_ngram = vocabulary, options.no_repeat_ngram
        self.most_words = options.max_length or max(vocabulary.max_length, options.min_length)
        self.steps = self.most_words + vocabulary.spare_tokens + spare_steps + 1  # with the end token

        size, starts = len(vocabulary), vocabulary.starts_word
        is_end = np.arange(size) == END
        self._said_once = None
        if options.has_two_clauses:
            is_content = [token.is_word and is_content_word(token.key) for token in vocabulary.tokens]
            self._said_once = np.array([False] * FIRST_WORD + is_content, np.float32)
        step, words = np.indices((self.steps, self.most_words + 1))
        steps_left, words_owed = self.steps - 1 - step, _fewest_words(vocabulary, options) - words
        stages = [  # when, and the tokens that are then ruled out; the first that applies
            (steps_left == 0, ~is_end),
            (words_owed >= steps_left, 1 - starts),
            (words_owed > 0, is_end),
            (words < self.most_words, np.zeros(size)),
            (words == self.most_words, starts),
        ]
        self._stages = np.argmax([when for when, _ in stages], axis=0).astype(np.int32)  # [steps, words]
        self._by_stage = never_emitted(size) + NEVER * np.array([tokens for _, tokens in stages], np.float32)

    def start(self, count: tf.Tensor | int) -> Progress:
        return {"words": tf.zeros([count], tf.int32)}

    def penalties(self, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """To add to the scores [rows, vocabulary] of token number `step`, given the buffer `tokens` [rows, steps]."""
        penalty = tf.gather(self._by_stage, tf.gather(tf.gather(self._stages, step), progress["words"]))
        if self._no_repeat_ngram:
            starts = self.vocabulary.word_starts(tokens)
            # Twice as bad as ending early, which is what is left when every word would repeat.
            penalty += 2 * NEVER * _repeats(tokens, starts, step, len(self.vocabulary), self._no_repeat_ngram)
        if self._said_once is not None:
            penalty += 2 * NEVER * self._said_once * _marked(tokens, len(self.vocabulary))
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


def _fewest_words(vocabulary: Vocabulary, options: DecodingOptions) -> int:
    """Left to itself, half of a model's compound captions would end with their first clause."""
    if (options.style or "").casefold() == "compound" and (options.min_length, options.max_length) == (1, None):
        return max(1, min(COMPOUND_WORDS, vocabulary.max_length // 2))
    return options.min_length


def as_columns(progress: Progress) -> Progress:
    return {name: values[:, None] for name, values in progress.items()}


def _repeats(tokens: tf.Tensor, starts: tf.Tensor, step: tf.Tensor, size: int, order: int) -> tf.Tensor:
    """1 for the tokens that would start the last word of an n-gram that the row already has."""
    places = np.arange(tokens.shape[1])
    later_words = tf.reduce_sum(starts, axis=1, keepdims=True) - tf.cumsum(starts, axis=1)
    is_recent = (later_words < order - 1) & (tokens != PAD)  # [rows, steps]: the last n − 1 words' tokens

    sources = np.maximum(places - places[:, None], 0)  # [lags, steps]: the place so far back, counted from 1
    lagged = tf.gather(tf.pad(tokens, [[0, 0], [1, 0]]), sources, axis=1)
    differences = tf.reduce_sum(tf.cast(is_recent[:, None] & (lagged != tokens[:, None]), tf.int32), axis=2)
    followers = tf.gather(tf.pad(tokens * starts, [[0, 0], [1, 0]]), tf.maximum(step - places, 0), axis=1)
    return _marked(tf.where(differences == 0, followers, PAD), size)


def _marked(tokens: tf.Tensor, size: int) -> tf.Tensor:
    """1 for each token that a row has: [rows, size]."""
    rows = tf.shape(tokens)[0]
    cells = tf.reshape(tokens + size * tf.range(rows)[:, None], [-1, 1])
    hits = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.float32), [rows * size])
    return tf.reshape(tf.minimum(hits, 1.0), [rows, size])
