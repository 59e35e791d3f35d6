"""The cell contract: one set of equations, split by how often each part must run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_vscap.cells.deferring import Dense

Memory = dict[str, tf.Tensor]  # a cell's work on the images: each [images, ...]
State = tuple[tf.Tensor, ...]  # each [rows, size]; the hidden state comes first
Notes = dict[str, tf.Tensor]  # by-products of a step, such as attention: each [rows, ...]


class Rows(NamedTuple):
    """Which image each row of a batch belongs to. An image's captions, beams or samples share its memory."""

    slots: tf.Tensor  # [rows]: image × per_image + the row's number within its image
    per_image: tf.Tensor | int

    @classmethod
    def of(cls, images: tf.Tensor | int, per_image: tf.Tensor | int) -> "Rows":
        return cls(tf.range(images * per_image), per_image)

    def take(self, indices: tf.Tensor) -> "Rows":
        return Rows(tf.gather(self.slots, indices), self.per_image)

    def first(self, count: tf.Tensor) -> "Rows":
        return Rows(self.slots[:count], self.per_image)

    def spread(self, per_image: tf.Tensor) -> tf.Tensor:
        """From [images, ...] to [rows, ...]."""
        return tf.gather(per_image, self.slots // self.per_image)


class Step(NamedTuple):
    output: tf.Tensor
    state: State
    notes: Notes


class SplitCell(keras.Layer):
    """A Keras RNN cell in three parts, which `call` composes.

    `remember` runs once for an image, `project` once over all known words, and only `recur` at every step.
    Inside `keras.layers.RNN`, the inputs of `remember` travel as extra states that come back unchanged.
    """

    def __init__(self, recurrent_sizes: Sequence[int], image_sizes: Sequence[int], output_size: int, **kwargs: Any):
        super().__init__(**kwargs)
        self.recurrent_count = len(recurrent_sizes)
        self.state_size = [*recurrent_sizes, *image_sizes]
        self.output_size = output_size

    def remember(self, *image_inputs: tf.Tensor) -> Memory:
        return {}

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> Any:
        """Any nest of [rows, ...], which `recur` gets back a step at a time."""
        raise NotImplementedError

    def recur(self, projected: Any, state: State, memory: Memory, rows: Rows) -> Step:
        raise NotImplementedError

    def call(self, inputs: tf.Tensor, states: Sequence[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        state, image_inputs = tuple(states[: self.recurrent_count]), states[self.recurrent_count :]
        memory, rows = self.remember(*image_inputs), Rows.of(tf.shape(inputs)[0], 1)
        step = self.recur(self.project(inputs, memory, rows), state, memory, rows)
        return step.output, [*step.state, *image_inputs]

    @property
    def hidden_size(self) -> int:
        return self.state_size[0]

    def start(self, hidden: tf.Tensor) -> State:
        """The state that begins from [images, hidden_size]."""
        return with_empty_carry(hidden, self.recurrent_count)


def with_empty_carry(hidden: tf.Tensor, state_count: int) -> State:
    return (hidden, *[tf.zeros_like(hidden)] * (state_count - 1))


def linear(owner: keras.Layer, inputs: int, outputs: int, *, bias: bool = False, **kwargs: Any) -> keras.Layer:
    """A dense layer with its weights made now, since its first call may be inside a graph loop."""
    layer = Dense(outputs, use_bias=bias, dtype=owner.dtype_policy, **kwargs)
    layer.build((None, inputs))
    return layer
