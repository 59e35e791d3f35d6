"""The recurrent halves of the ordinary RNN, LSTM and GRU, with gates in Keras's order."""

import operator
from typing import ClassVar, Unpack

import keras
import numpy as np
from keras import ops

from keras_vscap.cells.base import Apply, LayerOptions, State, Tensor, linear


class Unit(keras.Layer):
    """Its input arrives already multiplied out to the gates, so the caller chooses when that work is done."""

    gate_biases: ClassVar[tuple[float, ...]]
    state_count: ClassVar[int] = 1

    def __init__(self, size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.gate_size = len(self.gate_biases) * size
        self.recurrent = linear(self, size, self.gate_size, kernel_initializer="orthogonal", name="hidden_to_gates")
        self.built = True

    def input_layer(self, inputs: int) -> keras.layers.Dense:
        """A layer from an input to this unit's gates. It holds the gates' biases."""
        biases = keras.initializers.Constant(np.repeat(self.gate_biases, self.size))
        return linear(self, inputs, self.gate_size, bias=True, bias_initializer=biases, name="input_to_gates")

    def step(self, from_input: Tensor, state: State, apply: Apply = operator.call) -> State:
        return self.update(from_input, apply(self.recurrent, state[0]), state)

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        """The next state, from both shares of the gates: each [rows, gate_size]."""
        raise NotImplementedError


class RNNUnit(Unit):
    gate_biases = (0.0,)

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return (ops.tanh(from_input + from_hidden),)


class LSTMUnit(Unit):
    gate_biases = (0.0, 1.0, 0.0, 0.0)  # the forget gate starts out open
    state_count = 2

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        input_gate, forget_gate, candidate, output_gate = ops.split(from_input + from_hidden, 4, axis=1)
        carry = ops.sigmoid(forget_gate) * state[1] + ops.sigmoid(input_gate) * ops.tanh(candidate)
        return ops.sigmoid(output_gate) * ops.tanh(carry), carry


class GRUUnit(Unit):
    gate_biases = (0.0, 0.0, 0.0)

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        input_update, input_reset, input_candidate = ops.split(from_input, 3, axis=1)
        hidden_update, hidden_reset, hidden_candidate = ops.split(from_hidden, 3, axis=1)
        update_gate = ops.sigmoid(input_update + hidden_update)
        reset_gate = ops.sigmoid(input_reset + hidden_reset)
        candidate = ops.tanh(input_candidate + reset_gate * hidden_candidate)
        return (candidate + update_gate * (state[0] - candidate),)


UNITS: dict[str, type[Unit]] = {"rnn": RNNUnit, "lstm": LSTMUnit, "gru": GRUUnit}
