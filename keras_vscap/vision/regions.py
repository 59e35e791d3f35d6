"""Boxes, and the vectors pooled from them. A box is left, top, right, bottom, as shares of the photo's sides."""

from typing import Any, Protocol

import keras
import tensorflow as tf


class RegionProposer(Protocol):
    """One with weights also lists them as `variables`, so that exports hold them."""

    description: dict[str, Any]  # equal where the boxes are; has `kind`, and `most`, which is k

    def __call__(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From float [images, size, size, 3] in 0..255 to boxes [images, k, 4] and their mask [images, k]."""


class Grid:
    """The same side × side cells for every photo."""

    def __init__(self, side: int) -> None:
        self.description = {"kind": "grid", "side": side}
        self._cells = [
            [column / side, row / side, (column + 1) / side, (row + 1) / side]
            for row in range(side)
            for column in range(side)
        ]

    def __call__(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        boxes = tf.tile(tf.constant([self._cells]), [keras.ops.shape(pixels)[0], 1, 1])
        return boxes, boxes[..., 2] > 0


def pool(feature_map: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """The mean of [images, side, side, size] under each box, cells weighted by their overlap with it."""
    side, size = feature_map.shape[2:]
    edges = tf.range(side + 1, dtype=tf.float32) / side

    def overlap(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        shares = tf.nn.relu(tf.minimum(high, edges[1:]) - tf.maximum(low, edges[:-1]))  # [images, k, side]
        return shares / tf.maximum(tf.reduce_sum(shares, -1, keepdims=True), 1e-9)

    left, top, right, bottom = tf.split(boxes, 4, axis=-1)
    weights = overlap(top, bottom)[..., None] * overlap(left, right)[..., None, :]
    weights = tf.reshape(weights, [-1, boxes.shape[1], side * side])
    return weights @ tf.reshape(feature_map, [-1, side * side, size])  # [images, k, size]


def most_attended(attention: tf.Tensor) -> tf.Tensor:
    """The region with the most of [..., regions]. The whole photo points at nothing, so it wins only alone."""
    whole = tf.one_hot(0, tf.shape(attention)[-1])
    return tf.argmax(attention * (1 - whole) + 1e-30 * whole, axis=-1, output_type=tf.int32)
