"""The coupled cell as a sequence encoder. A bidirectional LSTM is its special case."""

from typing import Unpack

import keras
from keras import ops

from keras_vscap.cells.base import LayerOptions, Tensor
from keras_vscap.cells.coupled import CoupledCell
from keras_vscap.cells.merges import make_merge


@keras.saving.register_keras_serializable("keras_vscap")
class CoupledEncoder(keras.Layer):
    """The context unit reads a sequence forwards while the structure unit reads it backwards.

    With open LSTM units of one size and the concat merge, this is `keras.layers.Bidirectional(LSTM)`.
    Padding is masked, and comes after the sequence.

    Args:
        context_size: The size of the unit that reads forwards.
        structure_size: The size of the unit that reads backwards.
        unit: "rnn", "lstm" or "gru".
        closed: Whether each unit reads the other's previous state.
        merge: How the two states become one output, as in `CoupledCell`.
        return_sequences: Whether to return an output for each position, or one for the whole sequence.

    Example:
        ```python
        encoder = CoupledEncoder(context_size=32, structure_size=8, return_sequences=True)
        encoder(keras.ops.ones((2, 5, 16)))  # [2, 5, 40]
        ```
    """

    def __init__(
        self,
        context_size: int,
        structure_size: int,
        unit: str = "lstm",
        closed: bool = True,
        merge: str = "concat",
        return_sequences: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking, self.return_sequences = True, return_sequences
        self._arguments = (context_size, structure_size, unit, closed)
        self.merger = make_merge(self, merge, context_size, structure_size)

    def build(self, input_shape: tuple[int | None, int | None, int]) -> None:
        # The states are merged only after the backward ones are turned round, so the cell just joins them.
        self.cell = CoupledCell(
            *self._arguments, "concat", structure_inputs=input_shape[2], dtype=self.dtype_policy, name="coupled_cell"
        )
        self.rnn = keras.layers.RNN(
            self.cell,
            return_sequences=self.return_sequences,
            return_state=True,
            zero_output_for_mask=True,
            dtype=self.dtype_policy,
            name="rnn",
        )
        self.rnn.build((*input_shape[:2], 2 * input_shape[2]))

    def call(self, sequences: Tensor, mask: Tensor | None = None) -> Tensor:
        batch, length, _ = ops.shape(sequences)
        lengths = length if mask is None else ops.sum(ops.cast(mask, "int32"), axis=1, keepdims=True)
        outputs, *states = self.rnn(ops.concatenate([sequences, _reverse(sequences, lengths)], axis=2), mask=mask)
        context = self.cell.context
        if not self.return_sequences:
            return self.merger.merge(states[0], states[context.state_count])[0]
        forward, backward = outputs[..., : context.size], outputs[..., context.size :]
        merged, _ = self.merger.merge(_flatten(forward), _flatten(_reverse(backward, lengths)))
        return ops.reshape(merged, [batch, length, self.merger.output_size])

    def compute_mask(self, sequences: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return mask if self.return_sequences else None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[: 2 if self.return_sequences else 1], self.merger.output_size)


def _flatten(sequences: Tensor) -> Tensor:
    return ops.reshape(sequences, [-1, sequences.shape[2]])


def _reverse(sequences: Tensor, lengths: Tensor | int) -> Tensor:
    """Turns round the first `lengths` [batch, 1] of each sequence, and leaves its padding in place."""
    batch, length, _ = ops.shape(sequences)
    steps = ops.arange(length)
    sources = ops.where(steps < lengths, lengths - 1 - steps, steps)
    return ops.take(_flatten(sequences), ops.arange(batch)[:, None] * length + sources, axis=0)
