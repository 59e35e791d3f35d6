"""The rules of a caption with `ban`, `include` or `prefix`, for constrained beam search (Anderson et al., 2017).

A move is allowed only if the caption can still be finished after it, within its limits. So no beam, however narrow,
and no sample ever reaches a dead end.
"""

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.constraints import NO_WAY, WORD, Spelled, compile_machine
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import Branches, Progress, Rules, as_columns, forbid_unless
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.errors import InputError

MAX_ROWS = 2048  # that are searched at once, which bounds the memory
# A banned word that may yet grow into another pays this, and gets it back when it does. Otherwise a model that
# wants "man" would take it, and then have to write "mans".
DEPOSIT = 30
# By probability alone, a cheap place for an unlikely word is after a finished sentence: "on a bench window". So beams
# also rank by how likely the word was in its place, and how likely the sentence was to go on there.
FIT_WEIGHT, GOING_ON_WEIGHT = 0.5, 3.0


def rules_for(vocabulary: Vocabulary, options: DecodingOptions) -> Rules:
    return (Steering if options.steers else Rules)(vocabulary, options)


class Steering(Rules):
    """Beside its `words`, a row has the machine's `node` and `met`, a `cursor`, and the `misfit` of its phrases.

    The machine takes the prefix or a phrase in one move. The row then owes its tokens, and the cursor points at the
    next one in the script. It is 0 when nothing is owed.
    """

    def __init__(self, vocabulary: Vocabulary, options: DecodingOptions) -> None:
        machine = self._machine = compile_machine(vocabulary, options.ban, options.include, options.prefix)
        least_cost = machine.prefix.cost + int(machine.costs_to_end[0, machine.first_node])
        least_words, least_steps = divmod(least_cost, WORD)
        has_words = (
            machine.costs_to_end[-1, machine.next_nodes[machine.first_node, machine.kinds[FIRST_WORD:]]] < NO_WAY
        )
        if least_cost >= NO_WAY or not (least_words or has_words.any()):
            raise InputError("The banned words leave this model no way to write a caption. Ban fewer.")
        super().__init__(vocabulary, options, spare_steps=least_steps - least_words - 1)
        if least_words > self.most_words:
            raise InputError(
                f"prefix and include take {least_words} words, and max_length is {self.most_words}. Raise max_length."
            )
        self._write_script([machine.prefix, *machine.included])
        self._number_beams([len(phrase.tokens) for phrase in machine.included])
        if self.beams * options.width > MAX_ROWS:
            raise InputError(
                f"These included words take {self.beams} beams, so beam and n_best can be at most "
                f"{MAX_ROWS // self.beams}. Lower them, or include fewer words."
            )

    def _write_script(self, phrases: list[Spelled]) -> None:
        script, owed, starts = [PAD], [0], []
        for phrase in phrases:
            starts.append(len(script) if phrase.tokens else 0)
            script += phrase.tokens
            owed += range(len(phrase.tokens), 0, -1)
        self._script = np.array(script, np.int32)
        self._next_cursors = np.where(np.array(owed) > 1, np.arange(len(owed)) + 1, 0).astype(np.int32)
        self._owed = np.array(owed, np.int32)
        self._owed[: 1 + len(phrases[0].tokens)] = 0  # all rows write the prefix together, so it needs no beams
        self._first_cursor, *starts = starts
        free = [0] * (len(self._machine.costs) - len(starts))
        self._cursors = np.array(free + starts, np.int32)  # by kind
        self._bits = np.array(free + [2**bit for bit in range(len(starts))], np.int32)
        self._next_met = np.arange(2 ** len(starts), dtype=np.int32)[:, None] | self._bits  # [met, kinds]

    def _number_beams(self, lengths: list[int]) -> None:
        """Rows compete only with those that have the same phrases and owe as many tokens."""
        states = [
            (met, owed)
            for met in reversed(range(2 ** len(lengths)))
            for owed in range(max((length for bit, length in enumerate(lengths) if met & 2**bit), default=1))
        ]
        self.beams = len(states)
        self._beam_numbers = np.zeros((2 ** len(lengths), max(lengths, default=1)), np.int32)
        self._beam_numbers[tuple(zip(*states, strict=True))] = range(len(states))

    def start(self, count: tf.Tensor | int) -> Progress:
        first = {"node": self._machine.first_node, "met": 0, "cursor": self._first_cursor}
        misfit = {"misfit": tf.zeros([count])} if self._machine.included else {}
        return super().start(count) | {name: tf.fill([count], value) for name, value in first.items()} | misfit

    def penalties(self, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        return self._by_token(self._by_kind(progress, step), progress, tokens, step)

    def branches(
        self, scores: tf.Tensor, progress: Progress, tokens: tf.Tensor, step: tf.Tensor, count: int
    ) -> Branches:
        """Each phrase is offered too, however unlikely it is."""
        by_kind, phrases = self._by_kind(progress, step), self._machine.included
        gains, moves = tf.math.top_k(scores + self._by_token(by_kind, progress, tokens, step), count)
        progress = as_columns(progress)
        if not phrases:
            return Branches(gains, moves, progress)
        fits = tf.gather(scores, [phrase.tokens[0] for phrase in phrases], axis=1)
        going_on = tf.math.log(tf.maximum(1 - tf.exp(scores[:, END, None]), 1e-4))
        misfits = tf.pad(FIT_WEIGHT * fits + GOING_ON_WEIGHT * going_on, [[0, 0], [count, 0]])
        gains = tf.concat([gains, fits + by_kind[:, -len(phrases) :]], axis=1) + misfits
        moves = tf.concat([moves, 0 * moves[:, :1] + len(self.vocabulary) + tf.range(len(phrases))], axis=1)
        return Branches(gains, moves, progress | {"misfit": progress["misfit"] + misfits})

    def advance(self, progress: Progress, moves: tf.Tensor) -> tuple[tf.Tensor, Progress]:
        kinds, is_free = tf.gather(self._machine.kinds, moves), progress["cursor"] == 0
        cursors = tf.where(is_free, tf.gather(self._cursors, kinds), progress["cursor"])
        written, counted = super().advance(progress, tf.where(cursors == 0, moves, tf.gather(self._script, cursors)))
        return written, counted | {
            "node": tf.where(is_free, _look_up(self._machine.next_nodes, progress["node"], kinds), progress["node"]),
            "met": _look_up(self._next_met, progress["met"], kinds),
            "cursor": tf.gather(self._next_cursors, cursors),
        }

    def beam_of(self, progress: Progress) -> tf.Tensor:
        return _look_up(self._beam_numbers, progress["met"], tf.gather(self._owed, progress["cursor"]))

    def _by_kind(self, progress: Progress, step: tf.Tensor) -> tf.Tensor:
        """The penalty of each kind of move: [rows, kinds]."""
        machine, kinds = self._machine, tf.range(len(self._bits))
        node, met, cursor, words = (progress[name][:, None] for name in ("node", "met", "cursor", "words"))
        next_nodes, next_met = _look_up(machine.next_nodes, node, kinds), _look_up(self._next_met, met, kinds)
        costs = machine.costs + _look_up(machine.costs_to_end, next_met, next_nodes)
        is_in_reach = (words + costs // WORD <= self.most_words) & (step + costs % WORD <= self.steps)
        is_new = next_met - met == self._bits
        deposits = DEPOSIT * machine.must_go_on.astype(np.int32)
        refunds = tf.gather(deposits, node) - tf.gather(deposits, next_nodes)
        return forbid_unless(is_in_reach & is_new & (cursor == 0)) + tf.cast(refunds, tf.float32)

    def _by_token(self, by_kind: tf.Tensor, progress: Progress, tokens: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """The user's own words are exempt from the other rules."""
        size, cursor = len(self.vocabulary), progress["cursor"][:, None]
        penalties = super().penalties(progress, tokens, step) + tf.gather(by_kind, self._machine.kinds[:size], axis=1)
        owed = tf.where(cursor == 0, -1, tf.gather(self._script, cursor))
        return tf.where(tf.range(size) == owed, 0.0, penalties)


def _look_up(table: np.ndarray, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.gather(table.ravel(), rows * table.shape[1] + columns)
