"""Beam search in one graph loop, from ops that every export format has. A beam of one is greedy."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Rows, State
from keras_vscap.decoding.contract import Context, Decoder, decode_step
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import NEVER, Progress, forbid_unless
from keras_vscap.decoding.steering import rules_for
from keras_vscap.text import END, PAD, START


class Hypotheses(NamedTuple):
    """The best first. A score near NEVER marks a place that no caption could fill."""

    tokens: tf.Tensor  # [images, n_best, steps]
    scores: tf.Tensor  # [images, n_best]: log-probabilities


class _Beams(NamedTuple):
    """Each [images × beams × width, ...]."""

    tokens: tf.Tensor
    last: tf.Tensor
    running: tf.Tensor  # 1 or 0
    scores: tf.Tensor
    lengths: tf.Tensor
    states: list[State]
    progress: Progress


def beam_search(decoder: Decoder, context: Context, styles: tf.Tensor, options: DecodingOptions) -> Hypotheses:
    """A finished caption keeps its place in the beam until a better one takes it. `styles` is [images].

    With `include`, an image has a beam for each set of the words, as in Anderson et al. (2017). The captions that
    have paid for an unlikely word then compete only with each other, and so for its best place.
    """
    rules, width = rules_for(decoder.schema.vocabulary, options), options.width
    steps, per_image = rules.steps, rules.beams * width
    rows, count = Rows.of(context.images, per_image), context.images * per_image
    row_styles, images = rows.spread(styles), tf.range(context.images)[:, None]
    own_beams = np.arange(per_image, dtype=np.int32) // width

    def rank(scores: tf.Tensor, lengths: tf.Tensor | float) -> tf.Tensor:
        return scores / lengths**options.length_penalty if options.length_penalty else scores

    def extend(step: tf.Tensor, _: tf.Tensor, beams: _Beams) -> tuple[tf.Tensor, tf.Tensor, _Beams]:
        outputs, states = decode_step(decoder, context, rows, beams.last, row_styles, beams.states)
        scores = tf.nn.log_softmax(decoder.logits(outputs))
        gains, moves, progress = rules.branches(scores, beams.progress, beams.tokens, step, min(width, scores.shape[1]))
        branches = moves.shape[1]

        # A finished row has one branch: padding, for free.
        running = beams.running[:, None]
        scores = beams.scores[:, None] + running * gains + (1 - running) * _only_first(branches)
        words, progress = rules.advance(progress, moves * tf.cast(running, tf.int32))
        lengths = beams.lengths + beams.running

        ranks = tf.reshape(rank(scores, lengths[:, None]), [-1, 1, per_image * branches])
        if rules.beams > 1:
            targets = tf.reshape(rules.beam_of(progress), [-1, 1, per_image * branches])
            ranks += forbid_unless(targets == tf.range(rules.beams)[:, None])
        best = tf.math.top_k(tf.reshape(ranks, [-1, per_image * branches]), width).indices
        chosen = tf.reshape(tf.reshape(best, [-1, per_image]) + per_image * branches * images, [-1])
        last, scores, progress = tf.nest.map_structure(
            lambda values: tf.gather(tf.reshape(values, [-1]), chosen), (words, scores, progress)
        )
        if rules.beams > 1:  # a beam with too few rows of its own was filled up with others
            scores += tf.reshape(forbid_unless(tf.reshape(rules.beam_of(progress), [-1, per_image]) == own_beams), [-1])
        parents = chosen // branches
        tokens, lengths, states = tf.nest.map_structure(
            lambda values: tf.gather(values, parents), (beams.tokens, lengths, states)
        )
        tokens += last[:, None] * tf.cast(tf.range(steps) == step, tf.int32)
        running = tf.cast((last != END) & (last != PAD), tf.float32)
        beams = _Beams(tokens, last, running, scores, lengths, states, progress)
        return step + 1, could_improve(beams), beams

    def could_improve(beams: _Beams) -> tf.Tensor:
        """Scores only fall, so a row can at best keep its own to the greatest length."""
        to_beat = tf.reshape(rank(beams.scores, beams.lengths), [-1, per_image])[:, options.n_best - 1, None]
        at_best = tf.reshape(rank(beams.scores, float(steps)), [-1, per_image])
        return tf.reduce_max(beams.running * tf.reshape(tf.cast(at_best >= to_beat, tf.float32), [-1])) > 0

    beams = _Beams(
        tokens=tf.zeros([count, steps], tf.int32),
        last=tf.fill([count], START),
        running=tf.ones([count]),
        scores=tf.tile(_only_first(per_image), [context.images]),  # the rows start alike, so only one may branch
        lengths=tf.zeros([count]),
        states=context.states(rows),
        progress=rules.start(count),
    )
    start = (tf.constant(0), tf.constant(True), beams)
    *_, beams = tf.while_loop(lambda step, goes_on, _: (step < steps) & goes_on, extend, start)
    tokens = tf.reshape(beams.tokens, [-1, per_image, steps])
    scores = tf.reshape(beams.scores - beams.progress.get("misfit", 0.0), [-1, per_image])  # which only ranked them
    return Hypotheses(tokens[:, : options.n_best], scores[:, : options.n_best])


def _only_first(count: int) -> np.ndarray:
    return np.where(np.arange(count) == 0, 0, 10 * NEVER).astype(np.float32)
