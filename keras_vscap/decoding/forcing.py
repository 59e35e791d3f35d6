"""Teacher forcing over packed tokens: no work is spent on padding."""

from typing import NamedTuple

import keras
import tensorflow as tf

from keras_vscap.cells.base import Memory, Notes, Projected, Rows, SplitCell, State
from keras_vscap.cells.deferring import DeferredGradient
from keras_vscap.decoding.contract import Context, Decoder, Reading, any_rows
from keras_vscap.text import PAD, START
from keras_vscap.text.vocabulary import known

if keras.backend.backend() != "tensorflow":  # every captioner imports this module
    raise ImportError(
        f"keras-vscap's captioners need the TensorFlow backend, not {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow. Only the cells run on any backend."
    )

ByLayer = dict[int, tf.Tensor]
Results = tuple[tf.Tensor, Notes, ByLayer]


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
    defer_gradients: bool = False,
) -> Forced:
    """Predicts each token of `captions` [images, captions, length] from the ones before it.

    `styles` is [images, captions]. `fed` gives other words to read in place of the captions' own.
    `defer_gradients`, which `training` implies, changes no result and makes the gradients quicker to take.
    """
    per_image, length = tf.shape(captions)[1], tf.shape(captions)[2]
    present = tf.reshape(captions != PAD, [-1, length])
    # Longest first, so that the rows still running at any step are the first ones.
    longest_first = tf.argsort(tf.reduce_sum(tf.cast(present, tf.int32), 1), direction="DESCENDING", stable=True)
    steps, ranks = tf.unstack(tf.cast(tf.where(tf.transpose(tf.gather(present, longest_first))), tf.int32), 2, 1)
    running = tf.math.segment_sum(tf.ones_like(steps), steps)  # [steps]: how many rows
    rows = Rows(longest_first, per_image)
    slots = tf.gather(longest_first, ranks)
    token_rows = Rows(slots * length + steps, per_image * length)  # each token has a slot of its own
    places = tf.stack([slots // per_image, slots % per_image, steps], axis=1)

    def packed(tokens: tf.Tensor) -> tf.Tensor:
        return known(tf.gather_nd(tokens, places), len(decoder.schema.vocabulary))

    words = packed(tf.pad(captions if fed is None else fed, [[0, 0], [0, 0], [1, 0]], constant_values=START))
    token_styles = tf.gather_nd(styles, places[:, :2])
    below = None
    notes: Notes = {}
    for level, (cell, state) in enumerate(zip(decoder.cells, context.states(rows), strict=True)):
        memory = context.memories[level]
        inputs = decoder.feed(level, Reading(words, token_styles, below), training)
        projected = cell.project(inputs, memory, token_rows)
        if state:
            below, own_notes = _scan(cell, projected, state, memory, rows, running, defer=training or defer_gradients)
        else:  # nothing recurs, so all the tokens make one step
            below, _, own_notes = cell.recur(projected, state, memory, token_rows)
        below, notes = cell.read_out(inputs, below), notes | own_notes
    return Forced(decoder.logits(below, training), packed(captions), notes, places)


def _scan(
    cell: SplitCell, projected: Projected, state: State, memory: Memory, rows: Rows, running: tf.Tensor, *, defer: bool
) -> tuple[tf.Tensor, Notes]:
    """Runs `cell.recur` over packed tokens, dropping each row as it ends."""
    steps = tf.size(running)
    layers: list[keras.layers.Dense] = []  # those whose gradients are deferred

    def recur(inputs: Projected, zeros: ByLayer | None, state: State, count: tf.Tensor) -> tuple[Results, State]:
        """Without `zeros`, this is the trial step that finds the layers."""
        read: ByLayer = {}

        def apply(layer: keras.layers.Dense, inputs: tf.Tensor) -> tf.Tensor:
            if defer and zeros is None and layer not in layers:
                layers.append(layer)
            if layer not in layers or (number := layers.index(layer)) in read:  # only a first use is deferred
                return layer(inputs)
            inputs = tf.cast(inputs, layer.compute_dtype)
            read[number] = tf.stop_gradient(inputs)
            return layer(inputs) if zeros is None else deferred[number](inputs, zeros[number])

        state = tuple(part[:count] for part in state)
        step = cell.recur(inputs, state, memory, Rows(rows.slots[:count], rows.per_image, apply))
        if len(read) != len(layers):
            raise ValueError(f"{type(cell).__name__}.recur must give rows.apply the same layers at every step.")
        return (step.output, step.notes, read), step.state

    def by_step(like: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(like.dtype, steps, infer_shape=False, element_shape=any_rows(like))

    def body(step: tf.Tensor, state: State, results: Results) -> tuple[tf.Tensor, State, Results]:
        own_inputs, zeros = tf.nest.map_structure(lambda array: array.read(step), inputs)
        result, state = recur(own_inputs, zeros, state, running[step])
        return (step + 1, state, tf.nest.map_structure(lambda array, part: array.write(step, part), results, result))

    # One row shows what a step applies and returns. Nothing uses its values, so a graph never runs it.
    example, _ = recur(tf.nest.map_structure(lambda packed: packed[:1], projected), None, state, 1)
    deferred = [DeferredGradient(layer, tf.reduce_sum(running)) for layer in layers]
    zeros = {number: gradient.zeros for number, gradient in enumerate(deferred)}
    inputs = tf.nest.map_structure(lambda packed: by_step(packed).split(packed, running), (projected, zeros))
    results = tf.nest.map_structure(by_step, example)
    invariants = (tf.TensorShape([]), any_rows(state), tf.nest.map_structure(lambda _: tf.TensorShape(None), results))
    _, _, results = tf.while_loop(lambda step, *_: step < steps, body, (0, state, results), invariants)
    outputs, notes, read = tf.nest.map_structure(lambda array: array.concat(), results)
    for number, gradient in enumerate(deferred):
        gradient.inputs = read[number]
    return outputs, notes
