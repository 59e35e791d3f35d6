"""Teaches a decoder to write a name that it is given, by putting the slot token in place of names in captions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.text import NAME, PAD, PLURAL
from keras_vscap.text.names import UNSAID, Name, slot_of

FIRST_SHARE = 0.7  # of the images take their first name, which is most often what the photo is of
LONGEST_NAME = 3  # words
# A name is whole if only these adjectives stand between it and one of these openers. After another word, as in "fire
# hydrant", it may be only the end of a longer name.
ADJECTIVES = frozenset(
    """black white red green blue yellow orange brown pink purple gray grey silver gold colorful striped large small big
    little tiny tall long old young cute pretty beautiful wooden metal plastic empty fresh""".split()  # noqa: SIM905
)
ARTICLES, DETERMINERS = {"a", "an"}, {"the", "his", "her", "their", "its", "this", "two", "three", "four", "several"}
BARE_OPENERS = {"", "some", "many", "of", "and", "with", "on", "in", "wearing", "eating"}
# Frequent nouns that end longer ones, and are no names themselves.
OTHER_NOUNS = frozenset("player players game match area top sign light lights rider team stop view scene".split())  # noqa: SIM905


class Span(NamedTuple):
    start: int
    stop: int
    slot: int
    is_plural: bool


class NameSlots:
    def __init__(self, schema: Schema) -> None:
        vocabulary = schema.vocabulary
        self._words = [""] * (len(vocabulary) - len(vocabulary.tokens)) + [token.key for token in vocabulary.tokens]
        self._is_piece = [False] * (len(vocabulary) - len(vocabulary.tokens))
        self._is_piece += [token.joins_previous and token.spelling[:1].isalnum() for token in vocabulary.tokens]
        self._names: dict[tuple[str, ...], tuple[Name, bool]] = {}  # and whether the words are its plural
        for name in schema.names:
            if name.role != UNSAID:
                self._names.setdefault(tuple(name.plural.lower().split()), (name, name.plural != name.text))
                self._names[tuple(name.text.lower().split())] = (name, False)

    def draw(self, captions: tf.Tensor, share: float, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each image's slot, and its captions [images, captions, length] with the slot token in them.

        `share` of the images get a slot, and lose their captions that have no name for it. All others get 0.
        """
        padded = tf.pad(captions, [[0, 0], [0, 0], [0, 1]])  # a plural takes one more token
        slots, named = tf.numpy_function(self._draw, [padded, share, seed], [tf.int32, tf.int32], stateful=False)
        return tf.ensure_shape(slots, captions.shape[:1]), tf.ensure_shape(named, padded.shape)

    def _draw(self, captions: np.ndarray, share: float, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        random, captions = np.random.default_rng(seed.astype(np.uint32)), captions.copy()
        slots = np.zeros(len(captions), np.int32)
        for image in np.flatnonzero(random.random(len(captions)) < share):
            rows = [[token for token in row if token != PAD] for row in captions[image].tolist()]
            spans = [self.spans(row) for row in rows]
            if not (choices := [own for own in spans if own]):
                continue
            choice = choices[random.integers(len(choices))]
            slots[image] = choice[0 if random.random() < FIRST_SHARE else random.integers(len(choice))].slot
            captions[image] = PAD
            for number, (row, own) in enumerate(zip(rows, spans, strict=True)):
                if span := next((span for span in own if span.slot == slots[image]), None):
                    row[span.start : span.stop] = [NAME, PLURAL] if span.is_plural else [NAME]
                    captions[image, number, : len(row)] = row
        return slots, captions

    def spans(self, tokens: Sequence[int]) -> list[Span]:
        """The names in a caption. One that is a part of a longer noun, such as "pizza box", is left out."""
        known = [token if token < len(self._words) else PAD for token in tokens]
        words, found, start = [self._words[token] for token in known], [], 0
        while start < len(words):
            stops = range(min(start + LONGEST_NAME, len(words)), start, -1)
            stop = next((stop for stop in stops if tuple(words[start:stop]) in self._names), None)
            if stop is None:
                start += 1
                continue
            name, is_plural = self._names[tuple(words[start:stop])]
            opener = next((word for word in reversed(words[:start]) if word not in ADJECTIVES), "")
            number = _number(name, opener, is_plural)
            goes_on = stop < len(words) and (self._is_piece[known[stop]] or self._is_noun(words[stop]))
            if number and not goes_on:
                found.append(Span(start, stop, slot_of(name.role, number), is_plural))
            start = stop
        return found

    def _is_noun(self, word: str) -> bool:
        return word in OTHER_NOUNS or ((word,) in self._names and not word.endswith("s"))


def _number(name: Name, opener: str, is_plural: bool) -> str | None:
    """As the caption uses the name, since there is "a pizza" and "a slice of pizza". None if it may not be whole."""
    if opener in ARTICLES:
        return None if is_plural or name.number == "plural" else "count"
    if opener in BARE_OPENERS and name.number == "count" and not is_plural:
        return "mass" if name.role == "food" else None  # else an article was left out
    return name.number if opener in BARE_OPENERS | DETERMINERS else None
