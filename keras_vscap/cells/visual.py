"""VS-LSTM's first cell."""

from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.base import Memory, Rows, SplitCell, State, Step, linear
from keras_vscap.cells.units import LSTMUnit


@keras.saving.register_keras_serializable("keras_vscap")
class VisualCell(SplitCell):
    """h = LSTM(W1 x + W2 v̄). States: h, the carry, and the mean region v̄.

    W1 and W2 lead straight to the gates: a product of two linear maps is one linear map.
    """

    def __init__(self, units: int, region_size: int, **kwargs: Any) -> None:
        super().__init__([units, units], [region_size], units, **kwargs)
        self.lstm = LSTMUnit(units, dtype=self.dtype_policy)
        self.from_mean = linear(self, region_size, self.lstm.gate_size)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.from_word = self.lstm.input_layer(input_shape[-1])

    def remember(self, *image_inputs: tf.Tensor) -> Memory:
        (mean_region,) = image_inputs
        return {"gates": self.from_mean(mean_region)}

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> tf.Tensor:
        return self.from_word(inputs) + rows.spread(memory["gates"])

    def recur(self, projected: tf.Tensor, state: State, memory: Memory, rows: Rows) -> Step:
        state = self.lstm.step(projected, state)
        return Step(state[0], state, {})
