"""VS-LSTM's second cell, and the layer that stands in for it in the paper's ablation."""

from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.attention import AttentionQuery, GatedAttention
from keras_vscap.cells.base import Memory, Rows, SplitCell, State, Step
from keras_vscap.cells.units import LSTMUnit


class AttendingCell(SplitCell):
    """A cell behind gated attention. Its last three states are the regions, their mask and the attributes."""

    attention: GatedAttention

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.attention.build(input_shape)

    def remember(self, *image_inputs: tf.Tensor) -> Memory:
        return self.attention.remember(*image_inputs)

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> Any:
        return self.attention.project(inputs, memory, rows)


@keras.saving.register_keras_serializable("keras_vscap")
class SemanticCell(AttendingCell):
    """h = LSTM(gated attention), reading the visual cell's output. Its first two states are h and the carry."""

    def __init__(self, units: int, region_size: int, attribute_count: int, attention_size: int, **kwargs: Any):
        super().__init__([units, units], [region_size, 1, attribute_count], units, **kwargs)
        self.attention = GatedAttention(
            units, region_size, attribute_count, attention_size, state_size=units, dtype=self.dtype_policy
        )
        self.lstm = LSTMUnit(units, dtype=self.dtype_policy)
        self.to_gates = self.lstm.input_layer(units)

    def recur(self, projected: AttentionQuery, state: State, memory: Memory, rows: Rows) -> Step:
        seen, weights = self.attention.attend(projected, state[0], memory, rows)
        state = self.lstm.step(self.to_gates(seen), state)
        return Step(state[0], state, {"attention": weights})


@keras.saving.register_keras_serializable("keras_vscap")
class AttentionOnlyCell(AttendingCell):
    """tanh(gated attention): a dense layer on what the semantic cell would read, with no state of its own."""

    def __init__(self, units: int, region_size: int, attribute_count: int, attention_size: int, **kwargs: Any):
        super().__init__([], [region_size, 1, attribute_count], units, **kwargs)
        self.attention = GatedAttention(
            units, region_size, attribute_count, attention_size, state_size=0, dtype=self.dtype_policy
        )

    def recur(self, projected: AttentionQuery, state: State, memory: Memory, rows: Rows) -> Step:
        seen, weights = self.attention.attend(projected, None, memory, rows)
        return Step(tf.tanh(seen), state, {"attention": weights})
