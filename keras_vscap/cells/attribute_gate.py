"""A direct path from each attribute to its own word's logit. Neither paper has this."""

from typing import Unpack

import keras
from keras import ops

from keras_vscap.cells.base import LayerOptions, Memory, Rows, SplitCell, State, Step, Tensor, linear
from keras_vscap.text import END

LEAST_DETECTED, MOST_DETECTED = 1e-5, 0.99  # 0 and 1 are kept for what is known, not detected
MOST_EVIDENCE, CERTAIN, RULED_OUT = 8.0, 16.0, -200.0  # in nats
GATE_BIAS = -2.0
INPUT_GAIN, KNOWN_INPUT = 3.0, 8.0


def uncertain(chances: Tensor) -> Tensor:
    return ops.clip(chances, LEAST_DETECTED, MOST_DETECTED)


def hinted(attributes: Tensor, hints: Tensor) -> Tensor:
    """A hint of 1 makes its attribute certain. Of those with negative hints, a likely one is ruled out."""
    pulls = attributes * hints
    is_ruled_out = (pulls < 0) & (pulls == ops.min(pulls, axis=1, keepdims=True))
    return ops.where(is_ruled_out, 0.0, ops.maximum(attributes, hints))


def as_input(attributes: Tensor, dropped: Tensor) -> Tensor:
    """For a cell. Few attributes are far from 0, so they are enlarged. What is known stands out, and is not dropped."""
    return ops.where(attributes >= 1, KNOWN_INPUT, ops.where(attributes <= 0, -KNOWN_INPUT, INPUT_GAIN * dropped))


def evidence(attributes: Tensor, usual: Tensor) -> Tensor:
    """How far each attribute's log-odds lie above its usual ones."""
    odds, usual_odds = (chances / (1 - chances) for chances in map(uncertain, (attributes, usual)))
    excess = ops.minimum(ops.log(odds / usual_odds), MOST_EVIDENCE)
    return ops.where(attributes >= 1, CERTAIN, ops.where(attributes <= 0, RULED_OUT, excess))


class AttributeGate(SplitCell):
    """Gives each word a bonus of gate(h) × its evidence until it is said, and delays the end for a certain word.

    Its input is h and the previous word's id. Its state is the evidence that is left, by token id, up to the last
    attribute's. Its output is h, and then the bonuses.
    """

    def __init__(self, units: int, span: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__([span], [], units + span, **kwargs)
        closed = {"kernel_initializer": "zeros", "bias_initializer": keras.initializers.Constant(GATE_BIAS)}
        self.gates = linear(self, units, 2, bias=True, activation="sigmoid", name="word_and_end_gates", **closed)
        self.built = True

    def project(self, inputs: tuple[Tensor, Tensor], memory: Memory, rows: Rows) -> Tensor:
        _, words = inputs
        return words[:, None]

    def recur(self, projected: Tensor, state: State, memory: Memory, rows: Rows) -> Step:
        left = ops.where(ops.arange(self.hidden_size) == projected, 0, state[0])
        return Step(left, (left,), {})

    def read_out(self, inputs: tuple[Tensor, Tensor], outputs: Tensor) -> Tensor:
        hidden, left = inputs[0], ops.stop_gradient(outputs)
        pending = ops.relu(ops.max(left, axis=1, keepdims=True) - MOST_EVIDENCE)
        word_gate, end_gate = ops.split(self.gates(hidden), 2, axis=1)
        parts = [hidden, word_gate * left[:, :END], -end_gate * pending, word_gate * left[:, END + 1 :]]
        return ops.concatenate(parts, axis=1)
