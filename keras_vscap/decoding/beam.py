"""Beam search in one graph loop, from ops that every export format has. A beam of one is greedy."""

import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Rows, State
from keras_vscap.decoding.contract import Context, Decoder, decode_step
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import NEVER, most_steps, penalties
from keras_vscap.text import END, PAD, START

CHUNK = 80


class Hypotheses(NamedTuple):
    """The best first. A score near NEVER marks a place that no caption could fill."""

    tokens: tf.Tensor  # [images, n_best, steps]
    scores: tf.Tensor  # [images, n_best]: log-probabilities


class _Beams(NamedTuple):
    """Each [images × width, ...]."""

    tokens: tf.Tensor
    last: tf.Tensor
    scores: tf.Tensor
    lengths: tf.Tensor
    states: list[State]

    @property
    def running(self) -> tf.Tensor:
        return tf.cast((self.last != END) & (self.last != PAD), tf.float32)


def beam_search(decoder: Decoder, context: Context, styles: tf.Tensor, options: DecodingOptions) -> Hypotheses:
    """A finished caption keeps its place in the beam until a better one takes it. `styles` is [images]."""
    vocabulary, width = decoder.schema.vocabulary, max(options.beam, options.n_best)
    steps, branches = most_steps(vocabulary, options), min(width, len(vocabulary))
    rows = Rows.of(context.images, width)
    row_styles = rows.spread(styles)
    only_first = np.where(np.arange(max(width, branches)) == 0, 0, 10 * NEVER).astype(np.float32)

    def extend(step: tf.Tensor, beams: _Beams) -> tuple[tf.Tensor, _Beams]:
        outputs, states = decode_step(decoder, context, rows, beams.last, row_styles, beams.states)
        allowed = tf.nn.log_softmax(decoder.logits(outputs)) + penalties(beams.tokens, step, vocabulary, options)
        gains, words = likeliest(allowed, branches)  # [rows, branches]

        # A finished row has one branch: padding, for free.
        running = beams.running[:, None]
        scores = beams.scores[:, None] + running * gains + (1 - running) * only_first[:branches]
        words *= tf.cast(running, tf.int32)
        lengths = beams.lengths + beams.running
        ranks = scores / lengths[:, None] ** options.length_penalty if options.length_penalty else scores

        best = tf.math.top_k(tf.reshape(ranks, [-1, width * branches]), width).indices
        chosen = tf.reshape(best + width * branches * tf.range(context.images)[:, None], [-1])
        last, scores = (tf.gather(tf.reshape(values, [-1]), chosen) for values in (words, scores))
        tokens, lengths, states = tf.nest.map_structure(
            lambda values: tf.gather(values, chosen // branches), (beams.tokens, lengths, states)
        )
        tokens += last[:, None] * tf.cast(tf.range(steps) == step, tf.int32)
        return step + 1, _Beams(tokens, last, scores, lengths, states)

    def unfinished(step: tf.Tensor, beams: _Beams) -> tf.Tensor:
        return (step < steps) & (tf.reduce_max(beams.running) > 0)

    count = context.images * width
    beams = _Beams(
        tokens=tf.zeros([count, steps], tf.int32),
        last=tf.fill([count], START),
        scores=tf.tile(only_first[:width], [context.images]),  # the rows start alike, so only one may branch
        lengths=tf.zeros([count]),
        states=context.states(rows),
    )
    _, beams = tf.while_loop(unfinished, extend, (tf.constant(0), beams))
    tokens, scores = tf.reshape(beams.tokens, [-1, width, steps]), tf.reshape(beams.scores, [-1, width])
    return Hypotheses(tokens[:, : options.n_best], scores[:, : options.n_best])


def likeliest(scores: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`top_k`, which is slow on long rows, run only on the chunks of each row that have the highest maxima."""
    chunks = math.ceil(scores.shape[1] / CHUNK)
    if chunks < 4 * count:
        return tf.math.top_k(scores, count)
    padding = [[0, 0], [0, chunks * CHUNK - scores.shape[1]]]
    chunked = tf.reshape(tf.pad(scores, padding, constant_values=100 * NEVER), [-1, CHUNK])
    best = tf.math.top_k(tf.reshape(tf.reduce_max(chunked, axis=1), [-1, chunks]), count).indices  # [rows, count]
    rows = tf.range(keras.ops.shape(scores)[0])[:, None]
    values, places = tf.math.top_k(tf.reshape(tf.gather(chunked, best + chunks * rows), [-1, count * CHUNK]), count)
    return values, tf.gather(tf.reshape(best, [-1]), places // CHUNK + count * rows) * CHUNK + places % CHUNK
