"""Large matmuls in bfloat16, while all else stays float32.

A processor with bfloat16 instructions multiplies matrices twice as fast in it, but is slower at everything else.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
from keras import ops

LEAST_KERNEL = 2**16  # with fewer values, the casts cost more than they save

_kernels: ContextVar[dict[int, keras.KerasTensor] | None] = ContextVar("kernels", default=None)


@contextmanager
def bfloat16_matmuls(weights: Iterable[keras.Variable]) -> Iterator[None]:
    """Within this, matmuls with these weights are in bfloat16. Each is cast once, here, and not in any loop."""
    large = [weight for weight in weights if weight.ndim == 2 and math.prod(weight.shape) >= LEAST_KERNEL]
    token = _kernels.set({id(weight): ops.cast(weight.value, "bfloat16") for weight in large})
    try:
        yield
    finally:
        _kernels.reset(token)


def as_factor(weight: keras.Variable, dtype: str) -> keras.KerasTensor:
    """A weight in the type that its matmuls have, which is `dtype` unless they are in bfloat16."""
    lowered = (_kernels.get() or {}).get(id(weight))
    return ops.cast(weight, dtype) if lowered is None else lowered


def matmul(
    left: keras.KerasTensor, right: keras.KerasTensor, dtype: str, multiply: Callable = ops.matmul
) -> keras.KerasTensor:
    """Multiplies in the type of `right`, which may be bfloat16, and gives the result in `dtype`."""
    return ops.cast(multiply(ops.cast(left, right.dtype), right), dtype)


class Dense(keras.layers.Dense):
    """Keras's, but for `bfloat16_matmuls`. Model files name its weights after the class, so it has Keras's name."""

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        kernel = (_kernels.get() or {}).get(id(self.kernel))
        if kernel is None:
            return super().call(inputs)
        outputs = matmul(inputs, kernel, self.compute_dtype)
        return self.activation(ops.add(outputs, self.bias) if self.use_bias else outputs)
