"""Tensor product representations (TPRs) whose roles are the rows of a Hadamard matrix."""

import math
from typing import Unpack

import keras
import numpy as np
from keras import ops

from keras_vscap.cells.base import LayerOptions, Tensor


def hadamard_roles(count: int) -> np.ndarray:
    """The first `count` rows of the smallest Hadamard matrix that has enough, scaled to be orthonormal."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < count:
        matrix = np.kron(np.array([[1, 1], [1, -1]], np.float32), matrix)
    return matrix[:count] / math.sqrt(len(matrix))


@keras.saving.register_keras_serializable("keras_vscap")
class Bind(keras.Layer):
    """S = Σ_j f_j r_jᵀ: from fillers [batch, count, size] to [batch, size, order].

    The order is the smallest power of two that is at least `count`.

    Example:
        ```python
        Bind()(keras.ops.ones((2, 5, 16)))  # [2, 16, 8]
        ```
    """

    def call(self, fillers: Tensor) -> Tensor:
        return ops.einsum("bjf,jr->bfr", fillers, ops.cast(hadamard_roles(fillers.shape[1]), fillers.dtype))


@keras.saving.register_keras_serializable("keras_vscap")
class Unbind(keras.Layer):
    """f_j = S r_j: from [batch, size, order] back to the fillers [batch, count, size], exactly.

    Args:
        count: How many fillers to give back.

    Example:
        ```python
        bound = Bind()(keras.ops.ones((2, 5, 16)))
        Unbind(count=5)(bound)  # [2, 5, 16]
        ```
    """

    def __init__(self, count: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.count = count

    def call(self, bound: Tensor) -> Tensor:
        return _unbind(bound, self.count)


@keras.saving.register_keras_serializable("keras_vscap")
class BindSegments(Bind):
    """Cuts vectors [batch, length] into segments, pads the last with zeros, and binds them.

    Args:
        segment_size: The size of each segment.

    Example:
        ```python
        BindSegments(segment_size=128)(keras.ops.ones((2, 2048)))  # [2, 128, 16]
        ```
    """

    def __init__(self, segment_size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.segment_size = segment_size

    def call(self, vectors: Tensor) -> Tensor:
        padded = ops.pad(vectors, [[0, 0], [0, -vectors.shape[1] % self.segment_size]])
        return super().call(ops.reshape(padded, [-1, padded.shape[1] // self.segment_size, self.segment_size]))


@keras.saving.register_keras_serializable("keras_vscap")
class UnbindSegments(keras.Layer):
    """Gives back the vectors [batch, length] that `BindSegments` bound.

    Args:
        length: The length of the vectors, without padding.

    Example:
        ```python
        bound = BindSegments(segment_size=3)(keras.ops.ones((2, 10)))
        UnbindSegments(length=10)(bound)  # [2, 10]
        ```
    """

    def __init__(self, length: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.length = length

    def call(self, bound: Tensor) -> Tensor:
        segments = _unbind(bound, bound.shape[2])
        return ops.reshape(segments, [-1, bound.shape[1] * bound.shape[2]])[:, : self.length]


def nearness(fillers: Tensor, table: Tensor) -> Tensor:
    """[..., rows]: higher where a filler [..., size] is nearer to a row of `table`. It is −‖f − row‖² + ‖f‖²."""
    return 2 * ops.tensordot(fillers, table, [[-1], [1]]) - ops.sum(ops.square(table), axis=1)


def nearest_words(fillers: Tensor, table: Tensor) -> Tensor:
    """The row of the embedding table that is nearest to each filler.

    Args:
        fillers: [..., size], as `Unbind` gives them.
        table: The word vectors, [words, size].

    Example:
        ```python
        table = keras.ops.eye(4)
        nearest_words(0.9 * table[2:], table)  # [2, 3]
        ```
    """
    # In float64 where the backend has it, since rows that differ only slightly would tie in float32.
    return ops.argmax(nearness(ops.cast(fillers, "float64"), ops.cast(table, "float64")), axis=-1)


def _unbind(bound: Tensor, count: int) -> Tensor:
    return ops.einsum("bfr,jr->bjf", bound, ops.cast(hadamard_roles(bound.shape[2])[:count], bound.dtype))
