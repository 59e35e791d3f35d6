"""Counts how the training captions use, spell and space each word."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import tensorflow as tf

from keras_vscap.text import tokenizer


class Word(NamedTuple):
    key: str  # in lower case
    spelling: str
    opening: str  # its spelling at the start of a caption
    joins_previous: bool  # no space before it
    joins_next: bool


@dataclass
class Usage:
    inside: Counter[str] = field(default_factory=Counter)
    opening: Counter[str] = field(default_factory=Counter)
    # Votes: up where it touches its neighbour, down where a space parts them.
    joins_previous: int = 0
    joins_next: int = 0

    @property
    def count(self) -> int:
        return self.inside.total() + self.opening.total()

    def as_word(self, key: str, *, stands_apart: bool, capitalize: bool) -> Word:
        spelling = (self.inside or self.opening).most_common(1)[0][0]
        usual_opening = spelling[0].title() + spelling[1:] if capitalize else spelling
        opening = self.opening.most_common(1)[0][0] if self.opening else usual_opening
        joins = [votes > 0 and not stands_apart for votes in (self.joins_previous, self.joins_next)]
        return Word(key, spelling, opening, *joins)


class WordCounts(NamedTuple):
    words: list[Word]  # the most frequent first
    counts: list[int]
    lengths: list[int]  # of each caption, in tokens


def survey(captions: Sequence[str], *, punctuation: bool) -> WordCounts:
    # Tokens never span a space, so only the distinct pieces between spaces need tokenizing.
    placed: Counter[tuple[str, bool, bool]] = Counter()
    for caption in captions:
        pieces = caption.split()
        placed.update((piece, place == 0, place == len(pieces) - 1) for place, piece in enumerate(pieces))
    distinct = list({piece for piece, _, _ in placed})
    tokens = tokenizer.split(tf.constant(distinct, tf.string), punctuation=punctuation)
    spelled = dict(zip(distinct, _as_text(tokens), strict=True))
    folded = dict(zip(distinct, _as_text(tokenizer.fold(tokens)), strict=True))

    usages: dict[str, Usage] = defaultdict(Usage)
    for (piece, opens, closes), count in placed.items():
        last = len(spelled[piece]) - 1
        for place, (key, spelling) in enumerate(zip(folded[piece], spelled[piece], strict=True)):
            usage = usages[key]
            (usage.opening if opens and place == 0 else usage.inside)[spelling] += count
            usage.joins_previous += count if place > 0 else 0 if opens else -count
            usage.joins_next += count if place < last else 0 if closes else -count

    keys = sorted(usages, key=lambda key: (-usages[key].count, key))
    capitals = sum(n for usage in usages.values() for form, n in usage.opening.items() if form[0].isupper())
    apart = tokenizer.stands_apart(tf.constant(keys, tf.string)).numpy()
    words = [
        usages[key].as_word(key, stands_apart=alone, capitalize=capitals > len(captions) / 2)
        for key, alone in zip(keys, apart, strict=True)
    ]
    lengths = [sum(len(spelled[piece]) for piece in caption.split()) for caption in captions]
    return WordCounts(words, [usages[key].count for key in keys], lengths)


def _as_text(tokens: tf.RaggedTensor) -> list[list[str]]:
    return [[token.decode() for token in row] for row in tokens.to_list()]
