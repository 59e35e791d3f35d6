"""VS-LSTM's attention over regions, its gate, and the attributes beside them."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_vscap.cells.base import Memory, Rows, linear

MASKED = -1e4  # far enough for a softmax, and within float16


class AttentionQuery(NamedTuple):
    """The part of a step's attention that needs only the visual state."""

    query: tf.Tensor
    rest: tf.Tensor


class GatedAttention(keras.Layer):
    """Makes the semantic cell's input from the visual state hᵛ and the semantic cell's previous state hˢ.

    a = softmax_i(w · tanh(W3 hᵛ + W4 hˢ + W5 v_i));  c = Σ a_i v_i
    input = W8 (sigmoid([W6 hᵛ ; W7 c]) ⊙ [hᵛ ; c]) + W9 A
    """

    def __init__(
        self, units: int, region_size: int, attribute_count: int, attention_size: int, state_size: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.attention_size = units, attention_size
        self.state_query = linear(self, state_size, attention_size) if state_size else None  # W4
        self.keys = linear(self, region_size, attention_size, bias=True)  # W5
        self.score = linear(self, attention_size, 1)  # w
        self.region_gate = linear(self, region_size, region_size, bias=True)  # W7
        self.from_region = linear(self, region_size, units)  # W8, the half that reads c
        self.from_attributes = linear(self, attribute_count, units, bias=True)  # W9

    def build(self, input_shape: tuple[int | None, int]) -> None:
        size = input_shape[-1]
        self.visual_query = linear(self, size, self.attention_size)  # W3
        self.visual_gate = linear(self, size, size, bias=True)  # W6
        self.from_visual = linear(self, size, self.units)  # W8, the half that reads hᵛ

    def remember(self, regions: tf.Tensor, mask: tf.Tensor, attributes: tf.Tensor) -> Memory:
        return {
            "regions": regions,  # [images, regions, size]
            "keys": self.keys(regions),
            "absent": MASKED * (1 - tf.cast(mask, regions.dtype)),  # [images, regions]
            "attributes": self.from_attributes(attributes),
        }

    def project(self, visual: tf.Tensor, memory: Memory, rows: Rows) -> AttentionQuery:
        gated = tf.sigmoid(self.visual_gate(visual)) * visual
        return AttentionQuery(self.visual_query(visual), self.from_visual(gated) + rows.spread(memory["attributes"]))

    def attend(
        self, glance: AttentionQuery, state: tf.Tensor | None, memory: Memory, rows: Rows
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The semantic input [rows, units] and the attention [rows, regions]."""
        query = glance.query if self.state_query is None else glance.query + self.state_query(state)
        scores = self.score(tf.tanh(rows.spread(memory["keys"]) + query[:, None]))
        weights = tf.nn.softmax(tf.squeeze(scores, 2) + rows.spread(memory["absent"]))
        attended = _weighted_sums(weights, memory["regions"], rows)
        return glance.rest + self.from_region(tf.sigmoid(self.region_gate(attended)) * attended), weights


def _weighted_sums(weights: tf.Tensor, regions: tf.Tensor, rows: Rows) -> tf.Tensor:
    """Brings the weights to their images, which is far less to move than the regions to their rows."""
    images, count, size = keras.ops.shape(regions)
    by_image = tf.scatter_nd(rows.slots[:, None], weights, [images * rows.per_image, count])
    sums = tf.reshape(by_image, [images, rows.per_image, count]) @ regions
    return tf.gather(tf.reshape(sums, [-1, size]), rows.slots)
