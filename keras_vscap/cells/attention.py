"""VS-LSTM's attention over regions, its gate, and the attributes beside them."""

from typing import NamedTuple, Unpack

import keras
from keras import ops

from keras_vscap.cells.base import LayerOptions, Memory, Rows, State, Tensor, linear

MASKED = -1e4  # far enough for a softmax, and within float16


class AttentionQuery(NamedTuple):
    """The part of a step's attention that needs only the visual state."""

    query: Tensor  # W3 hᵛ
    rest: Tensor  # the terms of the semantic input that do not read c


class GatedAttention(keras.Layer):
    """Makes the semantic cell's input from the visual state hᵛ and the semantic cell's previous state hˢ.

    a = softmax_i(w · tanh(W3 hᵛ + W4 hˢ + W5 v_i));  c = Σ a_i v_i
    input = W8 (sigmoid([W6 hᵛ ; W7 c]) ⊙ [hᵛ ; c]) + W9 A
    """

    def __init__(
        self,
        units: int,
        region_size: int,
        attribute_count: int,
        attention_size: int,
        state_size: int,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.attention_size = units, attention_size
        self.state_query = (
            linear(self, state_size, attention_size, name="attention_state_query") if state_size else None  # W4
        )
        self.keys = linear(self, region_size, attention_size, bias=True, name="attention_keys")  # W5
        self.score = linear(self, attention_size, 1, name="attention_score")  # w
        self.region_gate = linear(self, region_size, region_size, bias=True, name="region_gate")  # W7
        self.from_region = linear(self, region_size, units, name="region_projection")  # W8, the half that reads c
        self.from_attributes = linear(self, attribute_count, units, bias=True, name="attribute_projection")  # W9

    def build(self, input_shape: tuple[int | None, int]) -> None:
        size = input_shape[-1]
        self.visual_query = linear(self, size, self.attention_size, name="attention_visual_query")  # W3
        self.visual_gate = linear(self, size, size, bias=True, name="visual_gate")  # W6
        self.from_visual = linear(self, size, self.units, name="visual_projection")  # W8, the half that reads hᵛ

    def remember(self, regions: Tensor, mask: Tensor, attributes: Tensor) -> Memory:
        return {
            "regions": regions,  # [images, regions, size]
            "keys": self.keys(regions),
            "absent": MASKED * (1 - ops.cast(mask, regions.dtype)),  # [images, regions]
            "attributes": self.from_attributes(attributes),
        }

    def project(self, visual: Tensor, memory: Memory, rows: Rows) -> AttentionQuery:
        gated = ops.sigmoid(self.visual_gate(visual)) * visual
        return AttentionQuery(self.visual_query(visual), self.from_visual(gated) + rows.spread(memory["attributes"]))

    def attend(self, projected: AttentionQuery, state: State, memory: Memory, rows: Rows) -> tuple[Tensor, Tensor]:
        """The semantic input [rows, units] and the attention [rows, regions]."""
        query = projected.query + rows.apply(self.state_query, state[0]) if state else projected.query
        matches = ops.tanh(rows.spread(memory["keys"]) + ops.expand_dims(query, 1))
        scores = self.score(ops.reshape(matches, [-1, self.attention_size]))  # flat, for fewer ops in the loop
        absent = rows.spread(memory["absent"])
        weights = ops.softmax(ops.reshape(scores, ops.shape(absent)) + absent)
        attended = _weighted_sums(weights, memory["regions"], rows)
        gated = ops.sigmoid(rows.apply(self.region_gate, attended)) * attended
        return projected.rest + rows.apply(self.from_region, gated), weights


def _weighted_sums(weights: Tensor, regions: Tensor, rows: Rows) -> Tensor:
    """Brings the weights to their images, which is far less to move than the regions to their rows."""
    images, count, size = ops.shape(regions)
    by_image = ops.scatter(rows.slots[:, None], weights, [images * rows.per_image, count])
    sums = ops.reshape(by_image, [images, rows.per_image, count]) @ regions
    return ops.take(ops.reshape(sums, [-1, size]), rows.slots, axis=0)
