"""Brings region features to zero mean and unit variance."""

import keras
import tensorflow as tf


class BatchNormalization(keras.layers.BatchNormalization):
    """With a mask, Keras's takes each replica's own statistics. This takes those of the global batch.

    Model files name its weights after the class, so it has Keras's name.
    """

    def _moments(self, inputs: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return masked_moments(inputs, mask)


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
