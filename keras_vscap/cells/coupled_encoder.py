"""The coupled cell as a sequence encoder. A bidirectional LSTM is its special case."""

from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.coupled import CoupledCell
from keras_vscap.cells.merges import make_merge


@keras.saving.register_keras_serializable("keras_vscap")
class CoupledEncoder(keras.Layer):
    """The context unit reads a sequence forwards while the structure unit reads it backwards.

    With open LSTM units of one size and the concat merge, this is `keras.layers.Bidirectional(LSTM)`.
    Padding is masked, and comes after the sequence.
    """

    def __init__(
        self,
        context_size: int,
        structure_size: int,
        unit: str = "lstm",
        closed: bool = True,
        merge: str = "concat",
        return_sequences: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking, self.return_sequences = True, return_sequences
        self._arguments = (context_size, structure_size, unit, closed)
        self.merger = make_merge(merge, context_size, structure_size, self.dtype_policy)

    def build(self, input_shape: tuple[int | None, int | None, int]) -> None:
        # The states are merged only after the backward ones are turned round, so the cell just joins them.
        self.cell = CoupledCell(*self._arguments, "concat", structure_inputs=input_shape[2], dtype=self.dtype_policy)
        self.rnn = keras.layers.RNN(self.cell, self.return_sequences, zero_output_for_mask=self.return_sequences)
        self.rnn.build((*input_shape[:2], 2 * input_shape[2]))

    def call(self, sequences: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        present = tf.ones(tf.shape(sequences)[:2], tf.bool) if mask is None else mask
        lengths = tf.reduce_sum(tf.cast(present, tf.int32), axis=1)
        both_ways = tf.concat([sequences, tf.reverse_sequence(sequences, lengths, 1, 0)], axis=2)
        forward, backward = tf.split(self.rnn(both_ways, mask=mask), list(self._arguments[:2]), axis=-1)
        if not self.return_sequences:
            return self.merger.merge(forward, backward)[0]
        backward = tf.reverse_sequence(backward, lengths, 1, 0)
        merged, _ = self.merger.merge(*(tf.reshape(states, [-1, states.shape[2]]) for states in (forward, backward)))
        return tf.reshape(merged, [tf.shape(sequences)[0], tf.shape(sequences)[1], self.merger.output_size])

    def compute_mask(self, sequences: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        return mask if self.return_sequences else None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[: 2 if self.return_sequences else 1], self.merger.output_size)
