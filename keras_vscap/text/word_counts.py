"""Counts how the training captions spell and space each word, and chooses their tokens."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex
import tensorflow as tf
from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as wordpiece

from keras_vscap.text import tokenizer
from keras_vscap.text.scored_words import UNSPACED_CHARACTER
from keras_vscap.text.tokens import BYTES, NO_CLOSING, Token

USUAL_MIN_COUNT = 5
FREE_WORDS = 3000  # so many cost a step little, so a small set keeps every word whole
RARE_SHARE = 0.025  # of the running words, at most, are spelled in pieces
MAX_WORD_BYTES = 100
PIECE_MIN_COUNT, PIECE_SOURCES = 20, 5000  # pieces come from this many rare words
PIECE_LEARNER = wordpiece.Params(*[None] * 11)._replace(num_iterations=3, max_token_length=20, reserved_tokens=[])
FULL_STOP = regex.compile(r"\p{Sentence_Terminal}")


@dataclass(frozen=True)
class WordCounts:
    counts: Counter[str]  # by `Token.text`
    openings: dict[str, str]  # how each word that opens captions usually does so
    capitalizes: bool
    closing: str  # the full stop that most captions end in, if there is one
    pretokenized: bool

    @classmethod
    def of(cls, captions: Sequence[str], *, punctuation: bool = True) -> "WordCounts":
        texts = tf.constant(captions, tf.string)
        endings = Counter(caption.rstrip()[-2:] for caption in captions)
        stops: Counter[str] = Counter()
        for ending, count in endings.items():
            stops[ending[-1:]] += count
        pretokenized = endings[" ."] > stops["."] / 2
        usual = [stop for stop, count in stops.items() if count > len(captions) / 2 and FULL_STOP.match(stop)]

        tidy = tokenizer.tidy(texts, punctuation=punctuation, pretokenized=pretokenized)
        chunks = tf.strings.split(tidy, " ")
        counts: Counter[str] = Counter()
        firsts: Counter[str] = Counter()
        different, numbers, totals = tf.unique_with_counts(chunks.values)
        first_numbers = tf.gather(numbers, chunks.row_starts())  # even a blank caption has a chunk
        opening = np.bincount(first_numbers, minlength=len(totals))
        for place, unit, count in _units(different, totals.numpy() - opening):
            counts[unit if place else f" {unit}"] += count
        for place, unit, count in _units(different, opening):
            (counts if place else firsts)[unit] += count

        capitalizes = sum(count for unit, count in firsts.items() if unit[0].isupper()) > len(captions) / 2
        openings: dict[str, str] = {}
        for unit, count in firsts.most_common():
            # It is the word as it is most often written inside a caption. Each token opens in only one way.
            forms = [unit] if UNSPACED_CHARACTER.match(unit) else [f" {unit}", f" {unit[0].lower()}{unit[1:]}"]
            text = max(forms, key=counts.__getitem__)
            is_usual = not (capitalizes and unit[0].islower()) and openings.setdefault(text, unit) == unit
            counts[text if is_usual else unit] += count
        return cls(counts, openings, capitalizes, "".join(usual) if punctuation else "", pretokenized)

    def words(self, min_count: int) -> list[Token]:
        """The most frequent first."""
        kept = [text for text, count in self.counts.items() if count >= min_count]
        kept = [text for text in kept if len(text.encode()) <= MAX_WORD_BYTES]
        return [self.token(text, is_whole=True) for text in sorted(kept, key=lambda text: (-self.counts[text], text))]

    def token(self, text: str, *, is_whole: bool) -> Token:
        token = Token.of(text, is_whole=is_whole, capitalize=self.capitalizes)
        return token._replace(opening=self.openings.get(text, token.opening))

    def share_outside(self, keys: Container[str]) -> float:
        """Of the words in the captions, without punctuation."""
        words = Counter({text: count for text, count in self.counts.items() if text[-1].isalnum()})
        return sum(count for text, count in words.items() if text.strip().lower() not in keys) / max(1, words.total())

    def tokens(self, min_count: int | None, max_words: int) -> tuple[Token, ...]:
        """Frequent words, then pieces for the rare ones, then the bytes that spell any other text."""
        words = self.words(min_count or self._min_count())[:max_words]
        whole = {word.text for word in words}
        rare = sorted(self.counts.keys() - whole, key=lambda text: (-self.counts[text], text[::-1]))
        sources = [(text[: PIECE_LEARNER.max_token_length], self.counts[text]) for text in rare[:PIECE_SOURCES]]
        pieces = [*wordpiece.learn_with_thresh(sources, PIECE_MIN_COUNT, PIECE_LEARNER), *sorted(set("".join(rare)))]
        parts = [self.token(text, is_whole=False) for text in pieces]
        return distinct([*words, *parts, *BYTES, NO_CLOSING])

    def _min_count(self) -> int:
        """As high as the captions can spare: where many words are rare, a model would learn to make words up."""
        counts = np.array(list(self.counts.values()))
        if len(counts) <= FREE_WORDS:
            return 1
        return max(n for n in range(1, USUAL_MIN_COUNT + 1) if counts[counts < n].sum() <= RARE_SHARE * counts.sum())


def distinct(tokens: Sequence[Token]) -> tuple[Token, ...]:
    """The first token of each text."""
    first: dict[str, Token] = {}
    return tuple(token for token in tokens if token.text not in first and first.setdefault(token.text, token))


def _units(chunks: tf.Tensor, counts: np.ndarray) -> Iterator[tuple[int, str, int]]:
    """The words and punctuation of text between spaces: each with its place there, and how often that text comes."""
    used = np.flatnonzero(counts)
    for units, count in zip(tokenizer.split(tf.gather(chunks, used)).to_list(), counts[used].tolist(), strict=True):
        yield from ((place, unit.decode(), count) for place, unit in enumerate(units))
