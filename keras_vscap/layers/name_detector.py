"""Recognises everyday names, by the likeness of the whole photo's vector to each name's text vector."""

from collections.abc import Mapping, MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

COMMONNESS_WEIGHT = 0.5  # in nats
HUB_WEIGHT = 0.2  # a name that is near to every photo loses this share of its mean score


class NameDetector(keras.Layer):
    """The open half of the attribute detector. Its names need no training, and its file holds them in int8."""

    def __init__(self, feature_size: int, name_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.vectors = self.add_weight((name_count, feature_size), "zeros", trainable=False, name="vectors")
        self.bias = self.add_weight((name_count,), "zeros", trainable=False, name="bias")
        self.usual_sureness = self.add_weight((), "zeros", trainable=False, name="usual_sureness")
        self.built = True

    def call(self, whole: tf.Tensor) -> tf.Tensor:
        """From vectors of unit length to each name's cosine: [images, names]."""
        return tf.matmul(whole, self.vectors.value, transpose_b=True)

    def at_home(self, attributes: tf.Tensor) -> tf.Tensor:
        """How much surer than usual the attribute detector is. It is sure of little in a thing it never learnt."""
        return _sureness(attributes) - self.usual_sureness.value

    def adapt(
        self, vectors: np.ndarray, commonness: np.ndarray, photos: np.ndarray, attributes: np.ndarray, scale: float
    ) -> None:
        """`photos` are some training photos' whole-photo vectors. `scale` turns a cosine into a logit."""
        self.usual_sureness.assign(tf.reduce_mean(_sureness(attributes)))
        steps, sizes = _quantized(vectors)
        self.vectors.assign(steps * sizes)
        mean_photo = (photos / np.linalg.norm(photos, axis=1, keepdims=True)).mean(axis=0)
        self.bias.assign(COMMONNESS_WEIGHT * commonness - HUB_WEIGHT * scale * (vectors @ mean_photo))

    def save_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        store["steps"], store["step_sizes"] = _quantized(self.vectors.numpy())
        store["bias"], store["usual_sureness"] = self.bias.numpy(), self.usual_sureness.numpy()

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        self.vectors.assign(np.asarray(store["steps"]) * np.asarray(store["step_sizes"]))
        self.bias.assign(store["bias"])
        self.usual_sureness.assign(np.asarray(store["usual_sureness"]))


def _sureness(attributes: tf.Tensor) -> tf.Tensor:
    """The mean chance of each image's five likeliest attributes."""
    return tf.reduce_mean(tf.math.top_k(attributes, min(5, attributes.shape[1])).values, axis=1)


def _quantized(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9) / np.float32(127)
    return np.round(vectors / sizes).astype(np.int8), sizes
