"""The cell contract: one set of equations, split by how often each part must run."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack

import keras
from keras import ops

from keras_vscap.cells.matmuls import Dense

Tensor: TypeAlias = keras.KerasTensor  # or a tensor of the backend
Memory = dict[str, Tensor]  # a cell's work on the images: each [images, ...]
State = tuple[Tensor, ...]  # each [rows, size]; the hidden state comes first
Notes = dict[str, Tensor]  # by-products of a step, such as attention: each [rows, ...]
Projected: TypeAlias = Any  # a nest of [rows, ...], whose structure each cell chooses
Apply = Callable[[keras.layers.Dense, Tensor], Tensor]


class LayerOptions(TypedDict, total=False):
    """The keywords that every Keras layer takes."""

    name: str
    dtype: str | keras.DTypePolicy
    trainable: bool


class Rows(NamedTuple):
    """Which image each row of a batch belongs to. An image's captions, beams or samples share its memory."""

    slots: Tensor  # [rows]: image × per_image + the row's number within its image
    per_image: Tensor | int
    # apply(layer, x) is layer(x) for an x of [rows, size], and lets teacher forcing defer the kernel's gradient.
    apply: Apply = operator.call

    @classmethod
    def of(cls, images: Tensor | int, per_image: Tensor | int) -> "Rows":
        return cls(ops.arange(images * per_image), per_image)

    def take(self, indices: Tensor) -> "Rows":
        return Rows(ops.take(self.slots, indices, axis=0), self.per_image)

    def spread(self, per_image: Tensor) -> Tensor:
        """From [images, ...] to [rows, ...]."""
        return ops.take(per_image, self.slots // self.per_image, axis=0)


class Step(NamedTuple):
    output: Tensor
    state: State
    notes: Notes


class SplitCell(keras.Layer):
    """A Keras RNN cell in three parts, which `call` composes.

    `remember` runs once for an image, `project` once over all known words, and only `recur` at every step.
    A fourth part, `read_out`, may take work on the outputs out of the loop.
    Inside `keras.layers.RNN`, the inputs of `remember` travel as extra states that come back unchanged.

    Args:
        recurrent_sizes: The size of each state that `recur` updates. The hidden state comes first.
        image_sizes: The last dimension of each input of `remember`.
        output_size: The size of a step's output.

    Example:
        ```python
        class ElmanCell(SplitCell):
            def __init__(self, input_size, units, **kwargs):
                super().__init__([units], [], units, **kwargs)
                self.from_input = linear(self, input_size, units, bias=True)
                self.recurrent = linear(self, units, units)

            def project(self, inputs, memory, rows):
                return self.from_input(inputs)

            def recur(self, projected, state, memory, rows):
                hidden = keras.ops.tanh(projected + rows.apply(self.recurrent, state[0]))
                return Step(hidden, (hidden,), {})

        keras.layers.RNN(ElmanCell(8, 16))(keras.ops.ones((2, 5, 8)))  # [2, 16]
        ```
    """

    def __init__(
        self,
        recurrent_sizes: Sequence[int],
        image_sizes: Sequence[int],
        output_size: int,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.recurrent_count = len(recurrent_sizes)
        self.state_size = [*recurrent_sizes, *image_sizes]
        self.output_size = output_size

    def remember(self, *image_inputs: Tensor) -> Memory:
        return {}

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> Projected:
        """The work that needs no state. `recur` gets it back a step at a time."""
        raise NotImplementedError

    def recur(self, projected: Projected, state: State, memory: Memory, rows: Rows) -> Step:
        raise NotImplementedError

    def read_out(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """The work on `recur`'s outputs that no later step reads. Like `project`, it runs once over all known words."""
        return outputs

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        state, image_inputs = tuple(states[: self.recurrent_count]), states[self.recurrent_count :]
        memory, rows = self.remember(*image_inputs), Rows.of(ops.shape(inputs)[0], 1)
        step = self.recur(self.project(inputs, memory, rows), state, memory, rows)
        return self.read_out(inputs, step.output), [*step.state, *image_inputs]

    @property
    def hidden_size(self) -> int:
        return self.state_size[0]

    def start(self, hidden: Tensor) -> State:
        """The state that begins from [images, hidden_size]."""
        return with_empty_carry(hidden, self.recurrent_count)


def with_empty_carry(hidden: Tensor, state_count: int) -> State:
    return (hidden, *[ops.zeros_like(hidden)] * (state_count - 1))


def linear(
    owner: keras.Layer, inputs: int, outputs: int, *, bias: bool = False, **kwargs: object
) -> keras.layers.Dense:
    """A dense layer with its weights made now, since its first call may be inside a graph loop.

    Args:
        owner: The layer that will hold it, and whose dtype it takes.
        inputs: The size of its input.
        outputs: The size of its output.
        bias: Whether it has a bias.
        **kwargs: For `keras.layers.Dense`, such as `name` and `activation`.

    Example:
        ```python
        self.recurrent = linear(self, units, units, name="recurrent")  # in a layer's __init__
        ```
    """
    layer = Dense(outputs, use_bias=bias, dtype=owner.dtype_policy, **kwargs)
    with keras.name_scope(owner.name, caller=owner):  # keeps the weights' paths unique
        layer.build((None, inputs))
    return layer
