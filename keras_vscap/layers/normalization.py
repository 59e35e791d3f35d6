"""Brings region features to zero mean and unit variance."""

from typing import Unpack

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import LayerOptions

VARIANCE_FLOOR = 0.01  # of the mean variance, for a feature that a small sample hardly moves


class BatchNormalization(keras.layers.BatchNormalization):
    """With a mask, Keras's takes each replica's own statistics. This takes those of the global batch.

    Model files name its weights after the class, so it has Keras's name.
    """

    def _moments(self, inputs: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return masked_moments(inputs, mask)


class Standardization(keras.Layer):
    """With fixed statistics. Region 0 has its own, since a backbone's whole-photo vector may lie in another space."""

    def __init__(self, feature_size: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.mean = self.add_weight((2, feature_size), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((2, feature_size), "ones", trainable=False, name="scale")
        self.built = True

    def adapt(self, whole: np.ndarray, others: np.ndarray) -> None:
        """From rows of each kind. Sentences have no others."""
        kinds = (whole, others if len(others) else whole)
        self.mean.assign(np.stack([rows.mean(axis=0) for rows in kinds]))
        variance = np.stack([rows.var(axis=0) for rows in kinds])
        self.scale.assign((variance + VARIANCE_FLOOR * variance.mean(axis=1, keepdims=True) + 1e-6) ** -0.5)

    def call(self, regions: tf.Tensor) -> tf.Tensor:
        kinds = tf.minimum(tf.range(keras.ops.shape(regions)[1]), 1)
        return (regions - tf.gather(self.mean.value, kinds)) * tf.gather(self.scale.value, kinds)


def by_kind(whole: keras.layers.Dense | None, layer: keras.layers.Dense, regions: tf.Tensor) -> tf.Tensor:
    """Passes region 0 through `whole`, if there is one, and the other regions through `layer`."""
    outputs = layer(regions)
    if whole is None:
        return outputs
    _, others = tf.split(outputs, [1, -1], axis=1)  # a slice's gradient is slower
    return tf.concat([whole(regions[:, :1]), others], axis=1)


def masked_moments(regions: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each feature's mean and variance, over the present regions of all replicas."""
    rows, present = tf.reshape(regions, [-1, regions.shape[-1]]), tf.cast(tf.reshape(mask, [1, -1]), regions.dtype)
    total, count = _over_replicas([present @ rows, tf.reduce_sum(present)])
    mean = total / count
    (squares,) = _over_replicas([present @ tf.math.squared_difference(rows, mean)])
    return mean[0], squares[0] / count


def _over_replicas(sums: list[tf.Tensor]) -> list[tf.Tensor]:
    replicas = tf.distribute.get_replica_context()
    return replicas.all_reduce("sum", sums) if replicas and replicas.num_replicas_in_sync > 1 else sums


def region_normalization(owner: keras.Layer, feature_size: int) -> keras.Layer:
    # The statistics must settle within the few hundred steps that a small data set gets.
    layer = BatchNormalization(momentum=0.9, dtype=owner.dtype_policy, name="region_normalization")
    layer.build((None, None, feature_size))
    return layer
