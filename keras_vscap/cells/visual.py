"""VS-LSTM's first cell."""

from typing import Unpack

import keras

from keras_vscap.cells.base import LayerOptions, Memory, Rows, Tensor, linear
from keras_vscap.cells.plain import PlainLSTMCell


@keras.saving.register_keras_serializable("keras_vscap")
class VisualCell(PlainLSTMCell):
    """VS-LSTM's visual cell: h = LSTM(W1 x + W2 v̄), for a word x and the image's mean region v̄.

    Its states are h, the carry and v̄, which comes back unchanged. W1 and W2 lead straight to the gates,
    since a product of two linear maps is one linear map.

    Args:
        units: The size of h.
        region_size: The size of v̄.

    Example:
        ```python
        words, mean_region = keras.ops.ones((2, 5, 8)), keras.ops.ones((2, 32))
        zeros = keras.ops.zeros((2, 16))
        layer = keras.layers.RNN(VisualCell(units=16, region_size=32), return_sequences=True)
        layer(words, initial_state=[zeros, zeros, mean_region])  # [2, 5, 16]
        ```
    """

    def __init__(self, units: int, region_size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(units, (region_size,), **kwargs)
        self.from_mean = linear(self, region_size, self.lstm.gate_size, name="mean_region_to_gates")

    def remember(self, *image_inputs: Tensor) -> Memory:
        return {"gates": self.from_mean(*image_inputs)}

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> Tensor:
        return super().project(inputs, memory, rows) + rows.spread(memory["gates"])
