"""The rules of a caption with `ban`, `include` or `prefix`, for constrained beam search (Anderson et al., 2017).

A move is allowed only if the caption can still be finished after it, within its limits. So no beam, however narrow,
and no sample ever reaches a dead end.
"""

import keras
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.decoding.constraints import WORD
from keras_vscap.decoding.request import Request
from keras_vscap.decoding.rules import Branches, Progress, Rules, as_columns, forbid_unless
from keras_vscap.text import END


def rules_for(schema: Schema, request: Request) -> Rules:
    return Steering(schema, request) if "next_nodes" in request else Rules(schema, request)


class Steering(Rules):
    """The machine takes the prefix or a phrase in one move, and the row then writes its tokens one by one.

    A row's progress gains:
        node: The machine's state.
        met: A bit for each included phrase that it has.
        forced_index: The next token of a forced phrase. It is 0 when there is none.
        misfit: How badly its phrases fitted their places.
    """

    def start(self, count: tf.Tensor | int) -> Progress:
        first = {"node": self.request["first_node"], "met": 0, "forced_index": self.request["first_forced_index"]}
        progress = super().start(count) | {name: tf.fill([count], value) for name, value in first.items()}
        return progress | {"misfit": tf.zeros([count])} if self.has_phrases else progress

    def penalties(self, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        return self._by_token(self._by_kind(progress, step), progress, tokens, step)

    def branches(
        self, scores: tf.Tensor, progress: Progress, tokens: tf.Tensor, step: tf.Tensor, count: int
    ) -> Branches:
        """Each phrase is offered too, however unlikely it is."""
        by_kind, size = self._by_kind(progress, step), len(self.vocabulary)
        gains, moves = tf.math.top_k(scores + self._by_token(by_kind, progress, tokens, step), count)
        progress = as_columns(progress)
        if not self.has_phrases:
            return Branches(gains, moves, progress)

        fits = tf.gather(scores, self.request["phrase_first_tokens"], axis=1)
        going_on = tf.math.log(tf.maximum(1 - tf.exp(scores[:, END, None]), 1e-4))
        misfits = self.constants.fit_weight * fits + self.constants.going_on_weight * going_on
        misfits = tf.pad(misfits, [[0, 0], [count, 0]])
        phrase_gains = fits + tf.gather(by_kind, self.request["move_kinds"][size:], axis=1)
        phrase_moves = 0 * moves[:, :1] + size + tf.range(fits.shape[1])
        return Branches(
            gains=tf.concat([gains, phrase_gains], axis=1) + misfits,
            moves=tf.concat([moves, phrase_moves], axis=1),
            progress=progress | {"misfit": progress["misfit"] + misfits},
        )

    def advance(self, progress: Progress, moves: tf.Tensor) -> tuple[tf.Tensor, Progress]:
        kinds = self._at("move_kinds", moves)
        is_free = progress["forced_index"] == 0
        forced = tf.where(is_free, self._at("kind_forced_indices", kinds), progress["forced_index"])
        tokens = tf.where(forced == 0, tf.minimum(moves, len(self.vocabulary) - 1), self._at("forced_tokens", forced))
        tokens, counted = super().advance(progress, tokens)
        next_nodes, next_met = self._after(progress, kinds)
        return tokens, counted | {
            "node": tf.where(is_free, next_nodes, progress["node"]),
            "met": next_met,
            "forced_index": self._at("next_forced_indices", forced),
        }

    def beam_of(self, progress: Progress) -> tf.Tensor:
        return self._at("state_beams", progress["met"] * self._size("forced_tokens") + progress["forced_index"])

    def _after(self, progress: Progress, kinds: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The node and the phrases met after moves of these kinds."""
        count = self._size("kind_costs")
        return (
            self._at("next_nodes", progress["node"] * count + kinds),
            self._at("next_met", progress["met"] * count + kinds),
        )

    def _by_kind(self, progress: Progress, step: tf.Tensor) -> tf.Tensor:
        """The penalty of each kind of move: [rows, kinds]."""
        progress = as_columns(progress)
        next_nodes, next_met = self._after(progress, tf.range(self._size("kind_costs")))
        costs_to_end = self._at("costs_to_end", next_met * self._size("node_deposits") + next_nodes)
        costs = costs_to_end + self.request["kind_costs"]
        is_in_reach = (progress["words"] + costs // WORD <= self.most_words) & (step + costs % WORD <= self.steps)
        is_new = next_met - progress["met"] == self.request["kind_bits"]
        refunds = self._at("node_deposits", progress["node"]) - self._at("node_deposits", next_nodes)
        return forbid_unless(is_in_reach & is_new & (progress["forced_index"] == 0)) + tf.cast(refunds, tf.float32)

    def _by_token(self, by_kind: tf.Tensor, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """The user's own words are exempt from the other rules."""
        size, forced = len(self.vocabulary), progress["forced_index"][:, None]
        penalties = super().penalties(progress, tokens, step)
        penalties += tf.gather(by_kind, self.request["move_kinds"][:size], axis=1)
        forced_token = tf.where(forced == 0, -1, self._at("forced_tokens", forced))
        return tf.where(tf.range(size) == forced_token, 0.0, penalties)

    def _at(self, table: str, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.request[table], indices)

    def _size(self, table: str) -> tf.Tensor | int:
        return keras.ops.shape(self.request[table])[0]
