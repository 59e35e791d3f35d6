"""Ways to merge the context unit's state s and the structure unit's state p into one output."""

import math
from typing import Any, Literal, get_args

import keras
import tensorflow as tf

from keras_vscap.cells.base import linear
from tfrecords_tools.errors import InputError

TensorProductForm = Literal["tensor", "tensor_vector", "tensor_matrix"]
MergeName = Literal["tensor", "tensor_vector", "tensor_matrix", "sum", "product", "concat", "weighted"]


class TensorProduct(keras.Layer):
    """Unbinds S, which is s as a d × d matrix, with u = tanh(W p).

    tensor: vec(diag(u) S), CRUR's own.  tensor_vector: S u.  tensor_matrix: vec(u Sᵀ) with u d × d, TPGN's.
    """

    def __init__(self, form: str, context_size: int, structure_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.form, self.side = form, math.isqrt(context_size)
        if self.side**2 != context_size:
            raise InputError(f"A tensor product needs a context size that is a square, not {context_size}.")
        self.output_size = self.side if form == "tensor_vector" else context_size
        self.role_size = context_size if form == "tensor_matrix" else self.side
        self.unbinding = linear(self, structure_size, self.role_size, bias=True, activation="tanh")
        # With u near zero nothing would pass, and neither unit would get a gradient.
        self.unbinding.bias.assign(
            tf.reshape(tf.eye(self.side), [-1]) if form == "tensor_matrix" else tf.ones(self.side)
        )
        self.built = True

    def merge(self, context: tf.Tensor, structure: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The output, and the vector that stands for the next word's role."""
        matrix, role = tf.reshape(context, [-1, self.side, self.side]), self.unbinding(structure)
        if self.form == "tensor":
            merged = role[:, :, None] * matrix
        elif self.form == "tensor_vector":
            merged = tf.reduce_sum(matrix * role[:, None], axis=2)
        else:
            merged = tf.matmul(tf.reshape(role, [-1, self.side, self.side]), matrix, transpose_b=True)
        return tf.reshape(merged, [-1, self.output_size]), role


class PlainMerge(keras.Layer):
    """The sum, product or concatenation of the states, or their sum with a learned weight for each value."""

    def __init__(self, form: str, context_size: int, structure_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if form != "concat" and context_size != structure_size:
            raise InputError(f"The {form} merge needs units of one size, not {context_size} and {structure_size}.")
        self.form, self.role_size = form, structure_size
        self.output_size = context_size + structure_size if form == "concat" else context_size
        if form == "weighted":
            self.balance = self.add_weight((context_size,), "zeros", name="balance")
        self.built = True

    def merge(self, context: tf.Tensor, structure: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.form == "concat":
            return tf.concat([context, structure], axis=-1), structure
        if self.form == "weighted":
            share = tf.cast(tf.sigmoid(self.balance), context.dtype)
            return share * context + (1 - share) * structure, structure
        return (context + structure if self.form == "sum" else context * structure), structure


def make_merge(form: str, context_size: int, structure_size: int, dtype: Any) -> TensorProduct | PlainMerge:
    if form not in get_args(MergeName):
        raise InputError(f"merge must be one of {', '.join(get_args(MergeName))}, not {form!r}.")
    kind = TensorProduct if form in get_args(TensorProductForm) else PlainMerge
    return kind(form, context_size, structure_size, dtype=dtype)
