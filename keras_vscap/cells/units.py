"""The recurrent halves of the ordinary RNN, LSTM and GRU, with gates in Keras's order."""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import State, linear


class Unit(keras.Layer):
    """Its input arrives already multiplied out to the gates, so the caller chooses when that work is done."""

    gate_biases: ClassVar[tuple[float, ...]]
    state_count: ClassVar[int] = 1

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.gate_size = len(self.gate_biases) * size
        self.recurrent = linear(self, size, self.gate_size, kernel_initializer="orthogonal")
        self.built = True

    @property
    def state_sizes(self) -> list[int]:
        return [self.size] * self.state_count

    def input_layer(self, inputs: int) -> keras.Layer:
        """A layer from an input to this unit's gates. It holds the gates' biases."""
        layer = linear(self, inputs, self.gate_size, bias=True)
        layer.bias.assign(np.repeat(self.gate_biases, self.size))
        return layer

    def step(self, incoming: tf.Tensor, state: State) -> State:
        raise NotImplementedError


class RNNUnit(Unit):
    gate_biases = (0.0,)

    def step(self, incoming: tf.Tensor, state: State) -> State:
        return (tf.tanh(incoming + self.recurrent(state[0])),)


class LSTMUnit(Unit):
    gate_biases = (0.0, 1.0, 0.0, 0.0)  # it starts out remembering
    state_count = 2

    def step(self, incoming: tf.Tensor, state: State) -> State:
        hidden, carry = state
        input_gate, forget_gate, candidate, output_gate = tf.split(incoming + self.recurrent(hidden), 4, axis=1)
        carry = tf.sigmoid(forget_gate) * carry + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return tf.sigmoid(output_gate) * tf.tanh(carry), carry


class GRUUnit(Unit):
    gate_biases = (0.0, 0.0, 0.0)

    def step(self, incoming: tf.Tensor, state: State) -> State:
        (hidden,) = state
        keep, reset, candidate = tf.split(incoming, 3, axis=1)
        own_keep, own_reset, own_candidate = tf.split(self.recurrent(hidden), 3, axis=1)
        candidate = tf.tanh(candidate + tf.sigmoid(reset + own_reset) * own_candidate)
        return (candidate + tf.sigmoid(keep + own_keep) * (hidden - candidate),)


UNITS: dict[str, type[Unit]] = {"rnn": RNNUnit, "lstm": LSTMUnit, "gru": GRUUnit}
