"""Coupled recurrent units (CRUR): a context unit for what to say, and a structure unit for its grammar."""

from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.base import Memory, Rows, SplitCell, State, Step, linear, with_empty_carry
from keras_vscap.cells.merges import make_merge
from keras_vscap.cells.units import UNITS
from tfrecords_tools.errors import InputError

Gates = tuple[tf.Tensor, tf.Tensor]  # each unit's input, multiplied out to its gates


@keras.saving.register_keras_serializable("keras_vscap")
class CoupledCell(SplitCell):
    """Two `unit`s ("rnn", "lstm" or "gru") and a `merge`. If `closed`, each reads the other's previous state.

    Both read the whole input, unless `structure_inputs` gives that many of its last values to the structure
    unit alone and the rest to the context unit. States: the context unit's, then the structure unit's, then,
    with `fixed_size`, a vector of that size that the context unit reads at every step.
    """

    def __init__(
        self,
        context_size: int,
        structure_size: int,
        unit: str = "lstm",
        closed: bool = True,
        merge: str = "tensor",
        structure_inputs: int = 0,
        fixed_size: int = 0,
        **kwargs: Any,
    ) -> None:
        if unit not in UNITS:
            raise InputError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}.")
        policy = kwargs.get("dtype")
        context, structure = (UNITS[unit](size, dtype=policy) for size in (context_size, structure_size))
        merger = make_merge(merge, context_size, structure_size, policy)
        fixed = [fixed_size] if fixed_size else []
        super().__init__(context.state_sizes + structure.state_sizes, fixed, merger.output_size, **kwargs)
        self.context, self.structure, self.merger = context, structure, merger
        self.closed, self.structure_inputs = closed, structure_inputs
        if closed:
            self.structure_to_context = linear(self, structure_size, context.gate_size)
            self.context_to_structure = linear(self, context_size, structure.gate_size)
        if fixed_size:
            self.from_fixed = linear(self, fixed_size, context.gate_size)

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.context_input = self.context.input_layer(input_shape[-1] - self.structure_inputs)
        self.structure_input = self.structure.input_layer(self.structure_inputs or input_shape[-1])

    def start(self, hidden: tf.Tensor) -> State:
        """`hidden` holds both units' hidden states, side by side."""
        context, structure = tf.split(hidden, [self.context.size, self.structure.size], axis=1)
        return with_empty_carry(context, self.context.state_count) + with_empty_carry(
            structure, self.context.state_count
        )

    @property
    def hidden_size(self) -> int:
        return self.context.size + self.structure.size

    def remember(self, *image_inputs: tf.Tensor) -> Memory:
        return {"gates": self.from_fixed(*image_inputs)} if image_inputs else {}

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> Gates:
        own = self.structure_inputs
        first, second = tf.split(inputs, [inputs.shape[1] - own, own], axis=1) if own else (inputs, inputs)
        gates = self.context_input(first)
        return gates + rows.spread(memory["gates"]) if memory else gates, self.structure_input(second)

    def recur(self, projected: Gates, state: State, memory: Memory, rows: Rows) -> Step:
        context, structure = state[: self.context.state_count], state[self.context.state_count :]
        to_context, to_structure = projected
        if self.closed:
            to_context += self.structure_to_context(structure[0])
            to_structure += self.context_to_structure(context[0])
        context, structure = self.context.step(to_context, context), self.structure.step(to_structure, structure)
        output, role = self.merger.merge(context[0], structure[0])
        return Step(output, context + structure, {"role": role})
