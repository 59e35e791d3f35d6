"""A direct path from each attribute to its own word's logit. Neither paper has this."""

from typing import Unpack

import keras
import numpy as np
from keras import ops

from keras_vscap.cells.base import LayerOptions, Memory, Rows, SplitCell, State, Step, Tensor, linear
from keras_vscap.text import END, NAME
from keras_vscap.utils.constants import Constants

GATE_BIAS = -2.0  # at the start of training


def uncertain(chances: Tensor, constants: Constants) -> Tensor:
    return ops.clip(chances, constants.least_detected, constants.most_detected)


def hinted(attributes: Tensor, hints: Tensor) -> Tensor:
    """A hint of 1 makes its attribute certain. Of those with negative hints, a likely one is ruled out."""
    pulls = attributes * hints
    is_ruled_out = (pulls < 0) & (pulls == ops.min(pulls, axis=1, keepdims=True))
    return ops.where(is_ruled_out, 0.0, ops.maximum(attributes, hints))


def as_input(attributes: Tensor, dropped: Tensor, constants: Constants) -> Tensor:
    """For a cell. What is known stands out, and is not dropped."""
    known = constants.known_input
    return _unless_known(attributes, constants.attribute_gain * dropped, present=known, absent=-known)


def evidence(attributes: Tensor, usual: Tensor, constants: Constants) -> Tensor:
    """How far each attribute's log-odds lie above its usual ones."""

    def odds(chances: Tensor) -> Tensor:
        chances = uncertain(chances, constants)
        return chances / (1 - chances)

    excess = ops.minimum(ops.log(odds(attributes) / odds(usual)), constants.most_evidence)
    return _unless_known(attributes, excess, present=constants.certain, absent=constants.ruled_out)


def _unless_known(attributes: Tensor, values: Tensor, *, present: float, absent: float) -> Tensor:
    return ops.where(attributes >= 1, present, ops.where(attributes <= 0, absent, values))


class AttributeGate(SplitCell):
    """Gives each word a bonus of gate(h) × its evidence until it is said, and delays the end for a certain word.

    Its input is h and the previous word's id. Its state is the evidence that is left, by token id, up to the last
    attribute's. Its output is h, and then the bonuses.
    """

    def __init__(
        self, units: int, span: int, constants: Constants, has_name_slot: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__([span], [], units + span, **kwargs)
        self.most_evidence = constants.most_evidence
        # A word may be said again, with no bonus. A name may not.
        self._once_said = np.where((np.arange(span) == NAME) & has_name_slot, constants.ruled_out, 0).astype("float32")
        closed = {"kernel_initializer": "zeros", "bias_initializer": keras.initializers.Constant(GATE_BIAS)}
        self.gates = linear(self, units, 2, bias=True, activation="sigmoid", name="word_and_end_gates", **closed)
        self.built = True

    def project(self, inputs: tuple[Tensor, Tensor], memory: Memory, rows: Rows) -> Tensor:
        _, words = inputs
        return words[:, None]

    def recur(self, projected: Tensor, state: State, memory: Memory, rows: Rows) -> Step:
        left = ops.where(ops.arange(self.hidden_size) == projected, ops.cast(self._once_said, state[0].dtype), state[0])
        return Step(left, (left,), {})

    def read_out(self, inputs: tuple[Tensor, Tensor], outputs: Tensor) -> Tensor:
        hidden, left = inputs[0], ops.stop_gradient(outputs)
        pending = ops.relu(ops.max(left, axis=1, keepdims=True) - self.most_evidence)
        word_gate, end_gate = ops.split(self.gates(hidden), 2, axis=1)
        parts = [hidden, word_gate * left[:, :END], -end_gate * pending, word_gate * left[:, END + 1 :]]
        return ops.concatenate(parts, axis=1)
