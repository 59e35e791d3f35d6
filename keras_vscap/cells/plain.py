"""An ordinary LSTM under the cell contract, for CRUR's deep decoder and memory feedback."""

from typing import Unpack

from keras_vscap.cells.base import LayerOptions, Memory, Rows, SplitCell, State, Step, Tensor
from keras_vscap.cells.units import LSTMUnit


class PlainLSTMCell(SplitCell):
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
