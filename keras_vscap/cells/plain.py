"""An ordinary LSTM under the cell contract, for CRUR's deep decoder and memory feedback."""

from typing import Unpack

from keras_vscap.cells.base import LayerOptions, Memory, Rows, SplitCell, State, Step, Tensor
from keras_vscap.cells.units import LSTMUnit


class PlainLSTMCell(SplitCell):
    """An ordinary LSTM, whose states are h and the carry.

    Args:
        units: The size of each state.
        image_sizes: For a subclass that writes `remember`: the last dimension of each of its inputs.
        **kwargs: Keras's `name`, `dtype` and `trainable`.

    Example:
        ```python
        keras.layers.RNN(PlainLSTMCell(16))(keras.ops.ones((2, 5, 8)))  # [2, 16]
        ```
    """

    def __init__(self, units: int, image_sizes: tuple[int, ...] = (), **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__([units, units], image_sizes, units, **kwargs)
        self.lstm = LSTMUnit(units, dtype=self.dtype_policy, name=f"{self.name}_lstm")

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.from_word = self.lstm.input_layer(input_shape[-1])

    def project(self, inputs: Tensor, memory: Memory, rows: Rows) -> Tensor:
        return self.from_word(inputs)

    def recur(self, projected: Tensor, state: State, memory: Memory, rows: Rows) -> Step:
        state = self.lstm.step(projected, state, rows.apply)
        return Step(state[0], state, {})
