"""VS-LSTM's first cell."""

from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.base import Memory, Rows, linear
from keras_vscap.cells.plain import PlainLSTMCell


@keras.saving.register_keras_serializable("keras_vscap")
class VisualCell(PlainLSTMCell):
    """h = LSTM(W1 x + W2 v̄). States: h, the carry, and the mean region v̄.

    W1 and W2 lead straight to the gates: a product of two linear maps is one linear map.
    """

    def __init__(self, units: int, region_size: int, **kwargs: Any) -> None:
        super().__init__(units, (region_size,), **kwargs)
        self.from_mean = linear(self, region_size, self.lstm.gate_size)

    def remember(self, *image_inputs: tf.Tensor) -> Memory:
        return {"gates": self.from_mean(*image_inputs)}

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> tf.Tensor:
        return super().project(inputs, memory, rows) + rows.spread(memory["gates"])
