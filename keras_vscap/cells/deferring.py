"""Takes a kernel's gradient out of a TensorFlow loop, to be made by one product over all its tokens.

Left alone, each step would write a gradient of the kernel's full size for its few rows, and add it to the last.
"""

from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf

from keras_vscap.cells.matmuls import as_factor, matmul

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]


class DeferredGradient:
    """Stands in for a dense layer in a loop.

    Each step adds its rows of `zeros` to the layer's product. So `zeros` collects the gradients of all the
    products, and passes them on to the kernel.
    """

    zeros: tf.Tensor  # [tokens, units]
    inputs: tf.Tensor  # [tokens, size]: all that the layer read, to be set once the loop has ended

    def __init__(self, layer: keras.layers.Dense, tokens: tf.Tensor) -> None:
        @tf.custom_gradient
        def zeros(kernel: tf.Tensor) -> WithGradient:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                return matmul(
                    self.inputs, tf.cast(upstream, kernel.dtype), kernel.dtype, partial(tf.matmul, transpose_a=True)
                )

            return tf.zeros([tokens, layer.units], layer.compute_dtype), gradient

        kernel = tf.convert_to_tensor(as_factor(layer.kernel, layer.compute_dtype))
        self.zeros, self._kernel, self._layer = zeros(kernel), tf.stop_gradient(kernel), layer
        self._transposed = tf.transpose(self._kernel)  # a small product that transposes takes three times as long

    def __call__(self, inputs: tf.Tensor, zeros: tf.Tensor) -> tf.Tensor:
        """The layer's output for one step's rows."""

        @tf.custom_gradient
        def product(inputs: tf.Tensor) -> WithGradient:
            outputs = matmul(inputs, self._kernel, inputs.dtype)
            return outputs, lambda upstream: matmul(upstream, self._transposed, upstream.dtype)

        # Unlike +, add_n never broadcasts, so inputs with other rows fail under this name.
        outputs = tf.add_n([product(inputs), zeros], name="rows_apply_needs_a_row_for_each_caption")
        if self._layer.use_bias:
            outputs = tf.nn.bias_add(outputs, tf.cast(self._layer.bias.value, outputs.dtype))
        return self._layer.activation(outputs)
