"""VS-LSTM's attention in front of a coupled cell."""

from typing import Any

import tensorflow as tf

from keras_vscap.cells.attention import AttentionQuery, GatedAttention
from keras_vscap.cells.base import Memory, Rows, State, Step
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
        **kwargs: Any,
    ) -> None:
        super().__init__(coupled.state_size, [region_size, 1, attribute_count], coupled.output_size, **kwargs)
        self.coupled = coupled
        self.attention = GatedAttention(
            units, region_size, attribute_count, attention_size, coupled.context.size, dtype=self.dtype_policy
        )

    def build(self, input_shape: tuple[int | None, int]) -> None:
        own = self.coupled.structure_inputs
        self.attention.build((None, input_shape[-1] - own))
        self.coupled.build((None, self.attention.units + own))

    @property
    def hidden_size(self) -> int:
        return self.coupled.hidden_size

    def start(self, hidden: tf.Tensor) -> State:
        return self.coupled.start(hidden)

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> tuple[AttentionQuery, tf.Tensor]:
        own = self.coupled.structure_inputs
        visual, grammar = tf.split(inputs, [inputs.shape[1] - own, own], axis=1)
        return self.attention.project(visual, memory, rows), self.coupled.structure_input(grammar)

    def recur(self, projected: tuple[AttentionQuery, tf.Tensor], state: State, memory: Memory, rows: Rows) -> Step:
        glance, to_structure = projected
        seen, weights = self.attention.attend(glance, state[0], memory, rows)
        step = self.coupled.recur((self.coupled.context_input(seen), to_structure), state, {}, rows)
        return step._replace(notes=step.notes | {"attention": weights})
