"""Coupled recurrent units (CRUR): a context unit for what to say, and a structure unit for its grammar."""

from typing import Unpack

import keras

from keras_vscap.cells.base import LayerOptions, Memory, Rows, SplitCell, State, Step, Tensor, linear, with_empty_carry
from keras_vscap.cells.merges import make_merge
from keras_vscap.cells.units import UNITS
from tfrecords_tools.errors import InputError

Gates = tuple[Tensor, Tensor]  # each unit's input, multiplied out to its gates


@keras.saving.register_keras_serializable("keras_vscap")
class CoupledCell(SplitCell):
    """CRUR's cell: a context unit and a structure unit side by side, whose hidden states are merged.

    Its states are the context unit's, then the structure unit's, and last the vector of `fixed_size`, if any.
    With padded sequences on JAX, give its `RNN` `zero_output_for_mask=True`, or a masked step returns a state.

    Args:
        context_size: The size of the context unit. The tensor merges need a square number.
        structure_size: The size of the structure unit.
        unit: "rnn", "lstm" or "gru".
        closed: Whether each unit reads the other's previous state.
        merge: "tensor" (CRUR's own), "tensor_vector", "tensor_matrix" (TPGN's), "concat", "linear" or, for units
            of one size, "sum", "product" or "weighted".
        structure_inputs: How many of the input's last values go to the structure unit, while the rest go to the
            context unit. With 0, both read the whole input.
        fixed_size: The size of a vector, such as an image's, that the context unit reads at every step.
        hadamard_roles: Whether a tensor merge's roles start from the rows of a Hadamard matrix.

    Example:
        ```python
        cell = CoupledCell(context_size=64, structure_size=8, unit="gru")
        keras.layers.RNN(cell)(keras.ops.ones((2, 5, 16)))  # [2, 64]
        ```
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
        hadamard_roles: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        if unit not in UNITS:
            raise InputError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}.")
        recurrent_sizes = [size for size in (context_size, structure_size) for _ in range(UNITS[unit].state_count)]
        super().__init__(recurrent_sizes, [fixed_size] if fixed_size else [], output_size=0, **kwargs)
        self.closed, self.structure_inputs = closed, structure_inputs
        self.context = UNITS[unit](context_size, dtype=self.dtype_policy, name=f"{self.name}_context")
        self.structure = UNITS[unit](structure_size, dtype=self.dtype_policy, name=f"{self.name}_structure")
        self.merger = make_merge(self, merge, context_size, structure_size, hadamard_roles)
        self.output_size = self.merger.output_size
        context_gates, structure_gates = self.context.gate_size, self.structure.gate_size
        if closed:
            self.structure_to_context = linear(self, structure_size, context_gates, name="structure_to_context")
            self.context_to_structure = linear(self, context_size, structure_gates, name="context_to_structure")
        if fixed_size:
            self.from_fixed = linear(self, fixed_size, context_gates, name="image_to_context")

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.context_input = self.context.input_layer(input_shape[-1] - self.structure_inputs)
        self.structure_input = self.structure.input_layer(self.structure_inputs or input_shape[-1])

    def start(self, hidden: Tensor) -> State:
        """`hidden` holds both units' hidden states, side by side."""
        size, count = self.context.size, self.context.state_count
        return with_empty_carry(hidden[:, :size], count) + with_empty_carry(hidden[:, size:], count)

    @property
    def hidden_size(self) -> int:
        return self.context.size + self.structure.size

    def remember(self, *image_inputs: Tensor) -> Memory:
        return {"gates": self.from_fixed(*image_inputs)} if image_inputs else {}

    def split_inputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """What the context unit reads, and what the structure unit reads."""
        size = self.structure_inputs
        return (inputs[:, :-size], inputs[:, -size:]) if size else (inputs, inputs)

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> Gates:
        content, grammar = self.split_inputs(inputs)
        to_context = self.context_input(content)
        if memory:
            to_context = to_context + rows.spread(memory["gates"])
        return to_context, self.structure_input(grammar)

    def recur(self, projected: Gates, state: State, memory: Memory, rows: Rows) -> Step:
        context, structure = state[: self.context.state_count], state[self.context.state_count :]
        to_context, to_structure = projected
        if self.closed:
            to_context = to_context + rows.apply(self.structure_to_context, structure[0])
            to_structure = to_structure + rows.apply(self.context_to_structure, context[0])
        context = self.context.step(to_context, context, rows.apply)
        structure = self.structure.step(to_structure, structure, rows.apply)
        output, role = self.merger.merge(context[0], structure[0], rows.apply)
        return Step(output, context + structure, {"role": role})
