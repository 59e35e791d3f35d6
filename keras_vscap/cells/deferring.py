"""Takes the kernels' gradients out of a loop, to be made by one product over all its tokens.

Left alone, each step would write a gradient of a kernel's full size for its few rows, and add it to the last.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
import tensorflow as tf

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]

_multiply: ContextVar[Callable[["Dense", tf.Tensor], tf.Tensor] | None] = ContextVar("multiply", default=None)


class Dense(keras.layers.Dense):
    """Lets `DeferredGradients` make its product. Model files store its weights under this class's name."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if (multiply := _multiply.get()) is None or inputs.shape.rank != 2:
            return super().call(inputs)
        outputs = multiply(self, inputs)
        return self.activation(tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs)


class _Tap:
    """Zeros to add to a layer's products. They collect the products' gradients, and pass them on to its kernel."""

    inputs: tf.Tensor  # [tokens, size]: all that the layer read, which is known once the loop has ended

    def __init__(self, layer: Dense, tokens: tf.Tensor) -> None:
        @tf.custom_gradient
        def zeros(kernel: tf.Tensor) -> WithGradient:
            outputs = tf.zeros([tokens, layer.units], kernel.dtype)
            return outputs, lambda upstream: tf.matmul(self.inputs, upstream, transpose_a=True)

        kernel = tf.cast(tf.convert_to_tensor(layer.kernel), layer.compute_dtype)
        self.zeros, self._kernel = zeros(kernel), tf.stop_gradient(kernel)
        self._transposed = tf.transpose(self._kernel)  # a small product that transposes takes three times as long

    def multiply(self, rows: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def product(rows: tf.Tensor) -> WithGradient:
            return rows @ self._kernel, lambda upstream: upstream @ self._transposed

        return product(rows)


class DeferredGradients:
    """A tap for each dense product in a loop's step, in the order of their calls."""

    def __init__(self, tokens: tf.Tensor) -> None:
        self._tokens = tokens
        self._taps: list[_Tap] = []

    @property
    def zeros(self) -> list[tf.Tensor]:
        return [tap.zeros for tap in self._taps]

    @contextmanager
    def step(self, zeros: list[tf.Tensor] | None) -> Iterator[list[tf.Tensor]]:
        """Takes this step's rows of `zeros`, and lists the products' inputs. A trial step with None makes the taps."""
        inputs: list[tf.Tensor] = []

        def multiply(layer: Dense, rows: tf.Tensor) -> tf.Tensor:
            number = len(inputs)
            inputs.append(tf.stop_gradient(rows))
            if zeros is None:
                self._taps.append(_Tap(layer, self._tokens))
            return self._taps[number].multiply(rows) + (0 if zeros is None else zeros[number])

        token = _multiply.set(multiply)
        try:
            yield inputs
        finally:
            _multiply.reset(token)

    def finish(self, inputs: list[tf.Tensor]) -> None:
        """Takes each product's inputs from all the steps."""
        for tap, own in zip(self._taps, inputs, strict=True):
            tap.inputs = own
