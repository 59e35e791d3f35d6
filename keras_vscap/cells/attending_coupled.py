"""VS-LSTM's attention in front of a coupled cell."""

from typing import Unpack

from keras import ops

from keras_vscap.cells.attention import AttentionQuery
from keras_vscap.cells.base import LayerOptions, Memory, Rows, State, Step, Tensor, linear
from keras_vscap.cells.coupled import CoupledCell
from keras_vscap.cells.semantic import AttendingCell


class AttendingCoupledCell(AttendingCell):
    """The context unit takes the semantic cell's place: its state steers attention, and it reads the result.

    The input is the visual state, followed by the `structure_inputs` of the coupled cell.
    """

    def __init__(
        self,
        coupled: CoupledCell,
        units: int,
        region_size: int,
        attribute_count: int,
        attention_size: int,
        residual: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(coupled.state_size, [region_size, 1, attribute_count], coupled.output_size, **kwargs)
        self.coupled, self.residual = coupled, residual
        self.resize = None
        if residual and units != coupled.output_size:
            self.resize = linear(self, units, coupled.output_size, name="residual_projection")
        self.add_attention(units, attention_size)

    def build(self, input_shape: tuple[int | None, int]) -> None:
        own = self.coupled.structure_inputs
        self.attention.build((None, input_shape[-1] - own))
        self.coupled.build((None, self.attention.units + own))

    @property
    def hidden_size(self) -> int:
        return self.coupled.hidden_size

    def start(self, hidden: Tensor) -> State:
        return self.coupled.start(hidden)

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> tuple[AttentionQuery, Tensor]:
        visual, grammar = self.coupled.split_inputs(inputs)
        return self.attention.project(visual, memory, rows), self.coupled.structure_input(grammar)

    def recur(self, projected: tuple[AttentionQuery, Tensor], state: State, memory: Memory, rows: Rows) -> Step:
        query, to_structure = projected
        attended, weights = self.attention.attend(query, state, memory, rows)
        to_context = rows.apply(self.coupled.context_input, attended)
        step = self.coupled.recur((to_context, to_structure), state, {}, rows)
        output = step.output
        if self.residual:
            output += ops.tanh(attended if self.resize is None else rows.apply(self.resize, attended))
        return Step(output, step.state, step.notes | {"attention": weights})
