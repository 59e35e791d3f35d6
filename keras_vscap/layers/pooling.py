"""One vector for an image, from its regions."""

from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

STATISTICS_BATCHES = 100

Centring = Literal["dataset", "image", "none"]


def masked_mean(regions: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    weights = tf.cast(mask, regions.dtype)[..., None]
    return tf.reduce_sum(regions * weights, axis=1) / tf.reduce_sum(weights, axis=1)


class ImageSummary(keras.Layer):
    """The mean region, and with `whole_photo` region 0 beside it, centred and at about unit scale.

    What is subtracted is the `dataset`'s mean, the mean of each `image`'s own values, or `none`.
    """

    def __init__(self, size: int, whole_photo: bool, centring: Centring = "dataset", **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.centring, self.parts = centring, 2 if whole_photo else 1
        self.size = self.parts * size
        self.mean = self.add_weight((self.parts, size), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((self.parts, 1), "ones", trainable=False, name="scale")
        self.built = True

    def adapt(self, batches: tf.data.Dataset) -> None:
        vectors = np.concatenate([self._pool(b["regions"], b["mask"]) for b in batches.take(STATISTICS_BATCHES)])
        self.mean.assign(vectors.mean(axis=0))
        self.scale.assign(1 / np.maximum(np.std(self._centre(vectors), axis=(0, 2))[:, None], 1e-3))

    def call(self, regions: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._centre(self._pool(regions, present)) * self.scale, [-1, self.size])

    def _pool(self, regions: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return tf.stack([masked_mean(regions, present), regions[:, 0]][: self.parts], axis=1)

    def _centre(self, vectors: tf.Tensor) -> tf.Tensor:
        if self.centring == "image":
            return vectors - tf.reduce_mean(vectors, axis=2, keepdims=True)
        return vectors - self.mean.value if self.centring == "dataset" else vectors
