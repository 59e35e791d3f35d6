"""Beam search in one graph loop, from ops that every export format has. A beam of one is greedy."""

from typing import NamedTuple

import keras
import tensorflow as tf

from keras_vscap.cells.base import Notes, Rows, State
from keras_vscap.decoding.contract import Context, Decoder, decode_step, notes_by_token
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import NEVER, Progress, Rules, forbid_unless
from keras_vscap.text import END, PAD, START


class Hypotheses(NamedTuple):
    """The best first. A score near NEVER marks a place that no caption could fill."""

    tokens: tf.Tensor  # [images, n_best, steps]
    scores: tf.Tensor  # [images, n_best]: log-probabilities
    notes: Notes  # each [images, n_best, steps, ...]


class _Beams(NamedTuple):
    """Each [images × beams × width, ...]."""

    tokens: tf.Tensor
    last: tf.Tensor
    running: tf.Tensor  # 1 or 0
    scores: tf.Tensor
    lengths: tf.Tensor
    states: list[State]
    progress: Progress
    notes: Notes  # each [rows, steps, ...]


def beam_search(
    decoder: Decoder, context: Context, styles: tf.Tensor, rules: Rules, options: DecodingOptions, *, notes: bool
) -> Hypotheses:
    """A finished caption keeps its place in the beam until a better one takes it. `styles` is [images].

    With `include`, an image has a beam for each set of the words, as in Anderson et al. (2017). The captions that
    have paid for an unlikely word then compete only with each other, and so for its best place.
    """
    request, steps, width = rules.request, rules.steps, options.width
    per_image = keras.ops.shape(request["row_beams"])[0] if rules.has_phrases else width
    rows, count = Rows.of(context.images, per_image), context.images * per_image
    row_styles, images = rows.spread(styles), tf.range(context.images)[:, None]

    def rank(scores: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return scores / lengths ** request["length_penalty"]

    def decode(last: tf.Tensor, states: list[State]) -> tuple[tf.Tensor, list[State], Notes]:
        outputs, states, own_notes = decode_step(decoder, context, rows, last, row_styles, states)
        return outputs, states, notes_by_token(decoder, own_notes) if notes else {}

    def extend(step: tf.Tensor, _: tf.Tensor, beams: _Beams) -> tuple[tf.Tensor, tf.Tensor, _Beams]:
        outputs, states, new_notes = decode(*rules.restarted(step, beams.last, beams.states, first_states))
        scores = tf.nn.log_softmax(decoder.logits(outputs))
        gains, moves, progress = rules.branches(scores, beams.progress, beams.tokens, step, min(width, scores.shape[1]))
        branches = moves.shape[1]

        # A finished row has one branch: padding, for free.
        running = beams.running[:, None]
        scores = beams.scores[:, None] + running * gains + (1 - running) * _only_first(branches)
        words, progress = rules.advance(progress, moves * tf.cast(running, tf.int32))
        lengths = beams.lengths + beams.running
        is_now = tf.cast(tf.range(steps) == step, tf.int32)
        at_this_step = tf.cast(is_now, tf.float32)[:, None]
        all_notes = {name: beams.notes[name] + at_this_step * new[:, None] for name, new in new_notes.items()}

        ranks = tf.reshape(rank(scores, lengths[:, None]), [-1, 1, per_image * branches])
        if rules.has_phrases:
            targets = tf.reshape(rules.beam_of(progress), [-1, 1, per_image * branches])
            ranks += forbid_unless(targets == request["beams"][:, None])
        best = tf.math.top_k(tf.reshape(ranks, [-1, per_image * branches]), width).indices
        chosen = tf.reshape(tf.reshape(best, [-1, per_image]) + per_image * branches * images, [-1])
        last, scores, progress = tf.nest.map_structure(
            lambda values: tf.gather(tf.reshape(values, [-1]), chosen), (words, scores, progress)
        )
        if rules.has_phrases:  # a beam with too few rows of its own was filled up with others
            is_own = tf.reshape(rules.beam_of(progress), [-1, per_image]) == request["row_beams"]
            scores += tf.reshape(forbid_unless(is_own), [-1])
        parents = chosen // branches
        tokens, lengths, states, all_notes = tf.nest.map_structure(
            lambda values: tf.gather(values, parents), (beams.tokens, lengths, states, all_notes)
        )
        tokens += last[:, None] * is_now
        running = tf.cast((last != END) & (last != PAD), tf.float32)
        beams = _Beams(tokens, last, running, scores, lengths, states, progress, all_notes)
        return step + 1, could_improve(beams), beams

    def could_improve(beams: _Beams) -> tf.Tensor:
        """Scores only fall, so a row can at best keep its own to the greatest length."""
        to_beat = tf.reshape(rank(beams.scores, beams.lengths), [-1, per_image])[:, options.n_best - 1 : options.n_best]
        at_best = tf.reshape(rank(beams.scores, tf.cast(steps, tf.float32)), [-1, per_image])
        return tf.reduce_max(beams.running * tf.reshape(tf.cast(at_best >= to_beat, tf.float32), [-1])) > 0

    def best_rows(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, [-1, per_image, *keras.ops.shape(values)[1:]])[:, : options.n_best]

    starts, first_states = tf.fill([count], START), context.states(rows)
    example_notes = decode(starts, first_states)[2] if notes else {}  # only their shapes are used
    beams = _Beams(
        tokens=tf.zeros([count, steps], tf.int32),
        last=starts,
        running=tf.ones([count]),
        scores=tf.tile(_only_first(per_image), [context.images]),  # the rows start alike, so only one may branch
        lengths=tf.zeros([count]),
        states=first_states,
        progress=rules.start(count),
        notes={name: tf.zeros([count, steps, keras.ops.shape(one)[1]]) for name, one in example_notes.items()},
    )
    start = (tf.constant(0), tf.constant(True), beams)
    *_, beams = tf.while_loop(lambda step, goes_on, _: (step < steps) & goes_on, extend, start)
    scores = beams.scores - beams.progress.get("misfit", 0.0)  # which only ranked them
    return tf.nest.map_structure(best_rows, Hypotheses(beams.tokens, scores, beams.notes))


def _only_first(count: tf.Tensor | int) -> tf.Tensor:
    return 10 * NEVER * tf.cast(tf.range(count) > 0, tf.float32)
