"""An output layer that shares the embedding's word vectors."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.base import linear
from keras_vscap.cells.matmuls import as_factor, matmul


class TiedWords(keras.Layer):
    """A word's logit is the product of its embedding with the output, so each use of a rare word trains both ends."""

    def __init__(self, embedding: keras.layers.Embedding, output_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding = embedding
        width = embedding.output_dim
        self.resize = None if output_size == width else linear(self, output_size, width, name="to_embedding_size")
        self.bias = self.add_weight((embedding.input_dim,), "zeros", name="bias")
        self.built = True

    def call(self, outputs: tf.Tensor) -> tf.Tensor:
        outputs = outputs if self.resize is None else self.resize(outputs)
        vectors = as_factor(self.embedding.embeddings, self.compute_dtype)
        products = matmul(outputs, vectors, outputs.dtype, partial(tf.matmul, transpose_b=True))
        return tf.nn.bias_add(products, self.bias.value)
