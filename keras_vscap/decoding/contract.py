"""What a model family provides, and the one step that all decoding is made of."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Memory, Notes, Rows, SplitCell, State
from keras_vscap.data.schema import Schema

Features = dict[str, tf.Tensor]  # `regions` [images, regions, size] and `mask` [images, regions]


class Context(NamedTuple):
    """The work that is done once for each image. Both lists have an item for each cell."""

    memories: list[Memory]
    first_states: list[State]
    images: tf.Tensor | int  # how many; a plain number gives an export fixed shapes

    def states(self, rows: Rows) -> list[State]:
        return tf.nest.map_structure(rows.spread, self.first_states)


class Reading(NamedTuple):
    """What a cell's input can be made from, each [tokens, ...]."""

    words: tf.Tensor  # the previous word
    styles: tf.Tensor
    below: tf.Tensor | None  # the output of the cell below


class Decoder(Protocol):
    """A stack of cells. No cell reads one above it, so with known words each can run a whole caption ahead."""

    schema: Schema
    settings: Any
    cells: Sequence[SplitCell]
    hinted_columns: np.ndarray | None = None  # by token, its attribute from 1 on, if `context` reads `hints` about them

    detector: Any = None  # of attributes. An ensemble has none of its own.
    name_detector: Any = None

    @property
    def attribute_count(self) -> int: ...

    @property
    def calibration(self) -> Hashable:
        """What `confidence` depends on, other than weights."""

    def context(self, features: Features, training: bool = False) -> Context: ...

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        """The input of `cells[level]`."""

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """From the top cell's output to float32 [tokens, vocabulary]."""

    def tag_logits(self, notes: Notes) -> tf.Tensor | None:
        """The next word's part of speech, for models that predict it."""

    def with_attributes(self, features: Features) -> Features:
        """Adds what the detector finds."""

    def encode_photo(self, photo: Any) -> Features: ...

    def familiarity(self, features: Features) -> tf.Tensor:
        """From 0 to 1, for each data set that it learnt from: [images, data sets]."""

    def trust_in_names(self, features: Features) -> tf.Tensor:
        """The factor of a named caption's confidence: [images]."""

    def confidence(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        """From 0 to 1, for each of the captions [images, captions, steps]."""


def decode_step(
    decoder: Decoder, context: Context, rows: Rows, words: tf.Tensor, styles: tf.Tensor, states: Sequence[State]
) -> tuple[tf.Tensor, list[State], Notes]:
    """Feeds each row one word, through as many cells as there are states."""
    below, new_states, notes = None, [], {}
    for level, state in enumerate(states):
        cell, memory = decoder.cells[level], context.memories[level]
        inputs = decoder.feed(level, Reading(words, styles, below))
        outputs, state, own_notes = cell.recur(cell.project(inputs, memory, rows), state, memory, rows)
        below = cell.read_out(inputs, outputs)
        new_states.append(state)
        notes.update(own_notes)
    return below, new_states, notes


def notes_by_token(decoder: Decoder, notes: Notes) -> Notes:
    """What an explanation keeps of a step's notes, each float32 [tokens, ...]: the `attention` and the `tag`."""
    kept = {"attention": notes["attention"]} if "attention" in notes else {}
    if (tag_logits := decoder.tag_logits(notes)) is not None:
        kept["tag"] = tf.argmax(tag_logits, axis=1)[:, None]
    return {name: tf.cast(values, tf.float32) for name, values in kept.items()}


def any_rows(tensors: object) -> object:
    """Shape invariants for a loop whose tensors may change their number of rows."""
    return tf.nest.map_structure(lambda t: tf.TensorShape([None, *t.shape[1:]] if t.shape.rank else []), tensors)
