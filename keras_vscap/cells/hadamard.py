"""Tensor product representations (TPRs) whose roles are the rows of a Hadamard matrix."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def hadamard_roles(count: int) -> np.ndarray:
    """The first `count` rows of the smallest Hadamard matrix that has enough, scaled to be orthonormal."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < count:
        matrix = np.kron(np.array([[1, 1], [1, -1]], np.float32), matrix)
    return matrix[:count] / math.sqrt(len(matrix))


@keras.saving.register_keras_serializable("keras_vscap")
class Bind(keras.Layer):
    """S = Σ_j f_j r_jᵀ: from fillers [batch, count, size] to [batch, size, order]."""

    def call(self, fillers: tf.Tensor) -> tf.Tensor:
        return tf.einsum("bjf,jr->bfr", fillers, tf.cast(hadamard_roles(fillers.shape[1]), fillers.dtype))


@keras.saving.register_keras_serializable("keras_vscap")
class Unbind(keras.Layer):
    """f_j = S r_j: from [batch, size, order] back to the first `count` fillers."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def call(self, bound: tf.Tensor) -> tf.Tensor:
        return _unbind(bound, self.count)


@keras.saving.register_keras_serializable("keras_vscap")
class BindSegments(Bind):
    """Cuts vectors [batch, length] into segments, pads the last with zeros, and binds them."""

    def __init__(self, segment_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.segment_size = segment_size

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(vectors, [[0, 0], [0, -vectors.shape[1] % self.segment_size]])
        return super().call(tf.reshape(padded, [-1, padded.shape[1] // self.segment_size, self.segment_size]))


@keras.saving.register_keras_serializable("keras_vscap")
class UnbindSegments(keras.Layer):
    """Gives back the vectors [batch, length] that `BindSegments` bound."""

    def __init__(self, length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length = length

    def call(self, bound: tf.Tensor) -> tf.Tensor:
        segments = _unbind(bound, bound.shape[2])
        return tf.reshape(segments, [-1, bound.shape[1] * bound.shape[2]])[:, : self.length]


def nearness(fillers: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    """[..., rows]: higher where a filler [..., size] is nearer to a row of `table`. It is −‖f − row‖² + ‖f‖²."""
    return 2 * tf.tensordot(fillers, table, [[-1], [1]]) - tf.reduce_sum(tf.square(table), axis=1)


def nearest_words(fillers: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    """The row of the embedding table that is nearest to each filler."""
    # In float64, since rows that differ only slightly would tie in float32.
    return tf.argmax(nearness(tf.cast(fillers, tf.float64), tf.cast(table, tf.float64)), -1, tf.int32)


def _unbind(bound: tf.Tensor, count: int) -> tf.Tensor:
    return tf.einsum("bfr,jr->bjf", bound, tf.cast(hadamard_roles(bound.shape[2])[:count], bound.dtype))
