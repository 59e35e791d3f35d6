"""Ways to merge the context unit's state s and the structure unit's state p into one output."""

import math
import operator
from typing import Literal, Unpack, get_args

import keras
import numpy as np
from keras import ops

from keras_vscap.cells.base import Apply, LayerOptions, Tensor, linear
from keras_vscap.cells.hadamard import hadamard_roles
from tfrecords_tools.errors import InputError

TensorProductForm = Literal["tensor", "tensor_vector", "tensor_matrix"]
MergeName = Literal["tensor", "tensor_vector", "tensor_matrix", "sum", "product", "concat", "weighted", "linear"]


class TensorProduct(keras.Layer):
    """Unbinds S, which is s as a d × d matrix, with u = tanh(W p).

    tensor: vec(diag(u) S), CRUR's own.  tensor_vector: S u.  tensor_matrix: vec(u Sᵀ) with u d × d, TPGN's.
    With `hadamard`, each value of p at first calls for a row of a Hadamard matrix, so the roles are orthogonal.
    """

    def __init__(
        self, form: str, context_size: int, structure_size: int, hadamard: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.form, self.side = form, math.isqrt(context_size)
        if self.side**2 != context_size:
            raise InputError(f"A tensor product needs a context size that is a square, not {context_size}.")
        self.output_size = self.side if form == "tensor_vector" else context_size
        self.role_size = context_size if form == "tensor_matrix" else self.side
        # With u near zero nothing would pass, and neither unit would get a gradient.
        identity = keras.initializers.Constant(np.eye(self.side).ravel() if form == "tensor_matrix" else 1.0)
        roles = hadamard_roles(max(structure_size, self.role_size))[:structure_size, : self.role_size]
        self.unbinding = linear(
            self,
            structure_size,
            self.role_size,
            bias=True,
            bias_initializer=identity,
            kernel_initializer=keras.initializers.Constant(roles) if hadamard else "glorot_uniform",
            activation="tanh",
            name="unbinding",
        )
        self.built = True

    def merge(self, context: Tensor, structure: Tensor, apply: Apply = operator.call) -> tuple[Tensor, Tensor]:
        """The output, and the vector that stands for the next word's role."""
        matrix = ops.reshape(context, [-1, self.side, self.side])
        role = apply(self.unbinding, structure)
        if self.form == "tensor":
            merged = role[:, :, None] * matrix
        elif self.form == "tensor_vector":
            merged = ops.sum(matrix * role[:, None], axis=2)
        else:
            merged = ops.reshape(role, [-1, self.side, self.side]) @ ops.transpose(matrix, [0, 2, 1])
        return ops.reshape(merged, [-1, self.output_size]), role


class PlainMerge(keras.Layer):
    """The sum, product or concatenation of the states, or their sum with a learned weight for each value."""

    def __init__(self, form: str, context_size: int, structure_size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        if form != "concat" and context_size != structure_size:
            raise InputError(f"The {form} merge needs units of one size, not {context_size} and {structure_size}.")
        self.form, self.role_size = form, structure_size
        self.output_size = context_size + structure_size if form == "concat" else context_size
        if form == "weighted":
            with keras.name_scope(self.name):
                self.balance = self.add_weight((context_size,), "zeros", name="balance")
        self.built = True

    def merge(self, context: Tensor, structure: Tensor, apply: Apply = operator.call) -> tuple[Tensor, Tensor]:
        if self.form == "concat":
            return ops.concatenate([context, structure], axis=-1), structure
        if self.form == "weighted":
            share = ops.cast(ops.sigmoid(self.balance), context.dtype)
            return share * context + (1 - share) * structure, structure
        return (context + structure if self.form == "sum" else context * structure), structure


class LinearMerge(keras.Layer):
    """W1 s + W2 p, of the context unit's size."""

    def __init__(self, context_size: int, structure_size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.output_size, self.role_size = context_size, structure_size
        self.weigh = linear(self, context_size + structure_size, context_size, name="merge_weights")  # [W1 W2]
        self.built = True

    def merge(self, context: Tensor, structure: Tensor, apply: Apply = operator.call) -> tuple[Tensor, Tensor]:
        return apply(self.weigh, ops.concatenate([context, structure], axis=-1)), structure


def make_merge(
    owner: keras.Layer, form: str, context_size: int, structure_size: int, hadamard: bool = False
) -> TensorProduct | PlainMerge | LinearMerge:
    if form not in get_args(MergeName):
        raise InputError(f"merge must be one of {', '.join(get_args(MergeName))}, not {form!r}.")
    options = LayerOptions(dtype=owner.dtype_policy, name=f"{owner.name}_merge")
    if form in get_args(TensorProductForm):
        return TensorProduct(form, context_size, structure_size, hadamard, **options)
    if form == "linear":
        return LinearMerge(context_size, structure_size, **options)
    return PlainMerge(form, context_size, structure_size, **options)
