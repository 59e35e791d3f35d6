"""VS-LSTM's second cell, and the layer that stands in for it in the paper's ablation."""

from typing import Unpack

import keras
from keras import ops

from keras_vscap.cells.attention import AttentionQuery, GatedAttention
from keras_vscap.cells.base import LayerOptions, Memory, Projected, Rows, SplitCell, State, Step, Tensor
from keras_vscap.cells.units import LSTMUnit


class AttendingCell(SplitCell):
    """A cell behind gated attention. Its last three states are the regions, their mask and the attributes."""

    def add_attention(self, units: int, attention_size: int) -> None:
        """The cell's hidden state, if it has one, steers the attention."""
        region_size, _, attribute_count = self.state_size[-3:]
        self.attention = GatedAttention(
            units,
            region_size,
            attribute_count,
            attention_size,
            state_size=self.state_size[0] if self.recurrent_count else 0,
            dtype=self.dtype_policy,
            name=f"{self.name}_attention",
        )

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.attention.build(input_shape)

    def remember(self, *image_inputs: Tensor) -> Memory:
        return self.attention.remember(*image_inputs)

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> Projected:
        return self.attention.project(inputs, memory, rows)


@keras.saving.register_keras_serializable("keras_vscap")
class SemanticCell(AttendingCell):
    """VS-LSTM's semantic cell: h = LSTM(gated attention over regions + attributes). It reads the visual cell.

    Its states are h and the carry, and then three that come back unchanged: the regions, their mask (1 where a
    region is present) and the attributes.

    Args:
        units: The size of h.
        region_size: The size of each region's features.
        attribute_count: How many attribute probabilities an image has.
        attention_size: The size of the attention's queries and keys.
        residual: Whether the output is h + tanh(the LSTM's input), so that the previous word has a short way through.

    Example:
        ```python
        visual, zeros = keras.ops.ones((2, 5, 16)), keras.ops.zeros((2, 16))
        regions, mask, attributes = keras.ops.ones((2, 36, 32)), keras.ops.ones((2, 36)), keras.ops.ones((2, 100))
        cell = SemanticCell(units=16, region_size=32, attribute_count=100, attention_size=8)
        keras.layers.RNN(cell)(visual, initial_state=[zeros, zeros, regions, mask, attributes])  # [2, 16]
        ```
    """

    def __init__(
        self,
        units: int,
        region_size: int,
        attribute_count: int,
        attention_size: int,
        residual: bool = False,
        **kwargs: Unpack[LayerOptions],
    ):
        super().__init__([units, units], [region_size, 1, attribute_count], units, **kwargs)
        self.residual = residual
        self.add_attention(units, attention_size)
        self.lstm = LSTMUnit(units, dtype=self.dtype_policy, name=f"{self.name}_lstm")
        self.to_gates = self.lstm.input_layer(units)

    def recur(self, projected: AttentionQuery, state: State, memory: Memory, rows: Rows) -> Step:
        attended, weights = self.attention.attend(projected, state, memory, rows)
        state = self.lstm.step(rows.apply(self.to_gates, attended), state, rows.apply)
        return Step(state[0] + ops.tanh(attended) if self.residual else state[0], state, {"attention": weights})


@keras.saving.register_keras_serializable("keras_vscap")
class AttentionOnlyCell(AttendingCell):
    """tanh(gated attention): a dense layer on what the semantic cell would read, with no state of its own."""

    def __init__(
        self, units: int, region_size: int, attribute_count: int, attention_size: int, **kwargs: Unpack[LayerOptions]
    ):
        super().__init__([], [region_size, 1, attribute_count], units, **kwargs)
        self.add_attention(units, attention_size)

    def recur(self, projected: AttentionQuery, state: State, memory: Memory, rows: Rows) -> Step:
        attended, weights = self.attention.attend(projected, state, memory, rows)
        return Step(ops.tanh(attended), state, {"attention": weights})
