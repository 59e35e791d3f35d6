"""Teacher forcing over packed tokens: no work is spent on padding."""

from typing import Any, NamedTuple

import tensorflow as tf

from keras_vscap.cells.base import Memory, Notes, Rows, SplitCell, State
from keras_vscap.cells.deferring import DeferredGradients
from keras_vscap.decoding.contract import Context, Decoder, Reading, any_rows
from keras_vscap.decoding.rules import known
from keras_vscap.text import PAD, START


class Forced(NamedTuple):
    """The real tokens of a batch, one after another."""

    logits: tf.Tensor  # [tokens, vocabulary]
    targets: tf.Tensor  # [tokens]
    notes: Notes
    places: tf.Tensor  # [tokens, 3]: image, caption, step

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """From [images, captions] or [images, captions, length] to [tokens]."""
        return tf.gather_nd(padded, self.places[:, : padded.shape.rank])

    def unpack(self, packed: tf.Tensor, captions: tf.Tensor) -> tf.Tensor:
        """From [tokens, ...] to [images, captions, length, ...], with zeros for padding."""
        return tf.scatter_nd(self.places, packed, tf.concat([tf.shape(captions), tf.shape(packed)[1:]], 0))

    def log_probabilities(self, captions: tf.Tensor) -> tf.Tensor:
        """Of each whole caption: [images, captions]."""
        by_token = tf.gather(tf.nn.log_softmax(self.logits), self.targets, batch_dims=1)
        return tf.reduce_sum(self.unpack(by_token, captions), axis=2)


def teacher_force(
    decoder: Decoder,
    context: Context,
    captions: tf.Tensor,
    styles: tf.Tensor,
    *,
    fed: tf.Tensor | None = None,
    training: bool = False,
) -> Forced:
    """Predicts each token of `captions` [images, captions, length] from the ones before it.

    `styles` is [images, captions]. `fed` gives other words to read in place of the captions' own.
    """
    per_image, length = tf.shape(captions)[1], tf.shape(captions)[2]
    present = tf.reshape(captions != PAD, [-1, length])
    # Longest first, so that the rows still running at any step are the first ones.
    longest_first = tf.argsort(tf.reduce_sum(tf.cast(present, tf.int32), 1), direction="DESCENDING", stable=True)
    steps, ranks = tf.unstack(tf.cast(tf.where(tf.transpose(tf.gather(present, longest_first))), tf.int32), 2, 1)
    running = tf.math.segment_sum(tf.ones_like(steps), steps)  # [steps]: how many rows
    rows = Rows(longest_first, per_image)
    token_rows = rows.take(ranks)
    places = tf.stack([token_rows.slots // per_image, token_rows.slots % per_image, steps], axis=1)

    def packed(tokens: tf.Tensor) -> tf.Tensor:
        return known(tf.gather_nd(tokens, places), len(decoder.schema.vocabulary))

    words = packed(tf.pad(captions if fed is None else fed, [[0, 0], [0, 0], [1, 0]], constant_values=START))
    token_styles = tf.gather_nd(styles, places[:, :2])
    below = None
    notes: Notes = {}
    for level, (cell, state) in enumerate(zip(decoder.cells, context.states(rows), strict=True)):
        memory = context.memories[level]
        inputs = decoder.feed(level, Reading(words, token_styles, below), training)
        below, own_notes = _scan(cell, cell.project(inputs, memory, token_rows), state, memory, rows, running)
        notes |= own_notes
    return Forced(decoder.logits(below, training), packed(captions), notes, places)


def _scan(
    cell: SplitCell, projected: Any, state: State, memory: Memory, rows: Rows, running: tf.Tensor
) -> tuple[tf.Tensor, Notes]:
    """Runs `cell.recur` over packed tokens, dropping each row as it ends."""
    steps, taps = tf.size(running), DeferredGradients(tf.reduce_sum(running))

    def by_step(like: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(like.dtype, steps, infer_shape=False, element_shape=any_rows(like))

    def recur(inputs: Any, zeros: list[tf.Tensor] | None, state: State, count: tf.Tensor) -> tuple[Any, State]:
        with taps.step(zeros) as multiplied:
            step = cell.recur(inputs, tuple(part[:count] for part in state), memory, rows.first(count))
        return (step.output, step.notes, multiplied), step.state

    def body(step: tf.Tensor, state: State, results: Any) -> tuple[tf.Tensor, State, Any]:
        own_inputs, zeros = tf.nest.map_structure(lambda array: array.read(step), inputs)
        result, state = recur(own_inputs, zeros, state, running[step])
        return (step + 1, state, tf.nest.map_structure(lambda array, part: array.write(step, part), results, result))

    # One row shows what a step multiplies and returns. Nothing uses its values, so a graph never runs it.
    example, _ = recur(tf.nest.map_structure(lambda packed: packed[:1], projected), None, state, 1)
    inputs = tf.nest.map_structure(lambda packed: by_step(packed).split(packed, running), (projected, taps.zeros))
    results = tf.nest.map_structure(by_step, example)
    invariants = (tf.TensorShape([]), any_rows(state), tf.nest.map_structure(lambda _: tf.TensorShape(None), results))
    _, _, results = tf.while_loop(lambda step, *_: step < steps, body, (0, state, results), invariants)
    outputs, notes, multiplied = tf.nest.map_structure(lambda array: array.concat(), results)
    taps.finish(multiplied)
    return outputs, notes
