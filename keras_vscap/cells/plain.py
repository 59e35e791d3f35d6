"""An ordinary LSTM under the cell contract, for CRUR's deep decoder and memory feedback."""

from typing import Any

import tensorflow as tf

from keras_vscap.cells.base import Memory, Rows, SplitCell, State, Step
from keras_vscap.cells.units import LSTMUnit


class PlainLSTMCell(SplitCell):
    def __init__(self, units: int, image_sizes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__([units, units], image_sizes, units, **kwargs)
        self.lstm = LSTMUnit(units, dtype=self.dtype_policy)

    def build(self, input_shape: tuple[int | None, int]) -> None:
        self.from_word = self.lstm.input_layer(input_shape[-1])

    def project(self, inputs: tf.Tensor, memory: Memory, rows: Rows) -> tf.Tensor:
        return self.from_word(inputs)

    def recur(self, projected: tf.Tensor, state: State, memory: Memory, rows: Rows) -> Step:
        state = self.lstm.step(projected, state)
        return Step(state[0], state, {})
