"""The words that a model knows: captions to ids, and ids to text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vscap.text import END, FIRST_WORD, PAD, tokenizer
from keras_vscap.text.word_counts import Word, WordCounts, survey
from keras_vscap.utils.settings import Settings, bounded
from tfrecords_tools.errors import InputError

logger = logging.getLogger(__name__)

MAX_LENGTH = 256  # tokens
MAX_WORD_BYTES = 100
USUAL_MIN_COUNT = 5
UNKNOWN_SHARE = 0.025  # of the training tokens, at most, when the minimum count follows the data
OUTSIDE_IDS = 2**30


@dataclass(frozen=True)
class TextSettings(Settings):
    punctuation: bool = False
    max_words: int = bounded(10_000, 1)
    min_count: int | None = bounded(None, 1)
    max_length: int | None = bounded(None, 1, MAX_LENGTH)


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[Word, ...]  # ids from FIRST_WORD on
    max_length: int  # words in a caption, without the end token
    punctuation: bool = False

    @classmethod
    def learn(cls, captions: Sequence[str], settings: TextSettings) -> "Vocabulary":
        return cls.of(survey(captions, punctuation=settings.punctuation), settings)

    @classmethod
    def of(cls, found: WordCounts, settings: TextSettings) -> "Vocabulary":
        min_count = settings.min_count or _min_count(np.array(found.counts))
        words = [
            word
            for word, count in zip(found.words, found.counts, strict=True)
            if count >= min_count and len(word.spelling.encode()) <= MAX_WORD_BYTES
        ]
        if not words:
            raise InputError(f"No word occurs {min_count} or more times in the training captions.")
        lengths = np.array(found.lengths)
        # Only outliers are cut: padding is free, so a generous limit costs nothing.
        limit = settings.max_length or int(min(lengths.max(), 2 * np.percentile(lengths, 99) + 1, MAX_LENGTH))
        if cut := int((lengths > limit).sum()):
            logger.warning("%d of %d captions are cut to max_length=%d tokens.", cut, len(lengths), limit)
        return cls(tuple(words[: settings.max_words]), limit, settings.punctuation)

    def extend(self, found: WordCounts, settings: TextSettings) -> "Vocabulary":
        """Adds the words that a vocabulary of these captions would have. The old words keep their ids."""
        theirs = self.of(found, settings)
        # A few uses are too few to overrule a spelling: they may all open a caption.
        respelled = {word.key: word for word in common_words(found)}
        old = [respelled.get(word.key, word) for word in self.words]
        new = [word for word in theirs.words if word.key not in self.ids]
        return replace(
            theirs, words=(*old, *new), max_length=settings.max_length or max(self.max_length, theirs.max_length)
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Vocabulary":
        return cls(tuple(Word(*word) for word in config["words"]), config["max_length"], config["punctuation"])

    def get_config(self) -> dict[str, Any]:
        words = [list(word) for word in self.words]
        return {"words": words, "max_length": self.max_length, "punctuation": self.punctuation}

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word.key: number for number, word in enumerate(self.words, FIRST_WORD)}

    @property
    def spellings(self) -> list[str]:
        """By id, and empty for the special tokens."""
        return [""] * FIRST_WORD + [word.spelling for word in self.words]

    def encode(self, captions: tf.Tensor | Sequence[str]) -> tf.RaggedTensor:
        """Ids with the end token, which a caption that was cut short does not get.

        Each word outside the vocabulary keeps an id of its own, past the vocabulary's size.
        """
        # Tokens never span a space, so only the distinct pieces between spaces need tokenizing.
        pieces = tf.strings.split(tf.convert_to_tensor(captions, tf.string), " ")
        distinct, places = tf.unique(pieces.values)
        keys = tokenizer.fold(tokenizer.split(distinct, punctuation=self.punctuation))
        known = self._table.lookup(keys.values)
        outside = len(self) + tf.cast(tf.strings.to_hash_bucket_fast(keys.values, OUTSIDE_IDS), tf.int32)
        by_piece = tf.gather(keys.with_values(tf.where(known == PAD, outside, known)), places)
        splits = tf.gather(by_piece.row_splits, pieces.row_splits)
        ids = tf.RaggedTensor.from_row_splits(by_piece.values, splits, validate=False)
        is_whole = tf.cast(ids.row_lengths() <= self.max_length, tf.int64)
        ends = tf.RaggedTensor.from_row_lengths(tf.fill([tf.reduce_sum(is_whole)], END), is_whole)
        return tf.concat([ids[:, : self.max_length], ends], axis=1)

    def encode_groups(self, captions: tf.RaggedTensor) -> tf.Tensor:
        """From text [images, captions] to ids [images, captions, length], padded with zeros."""
        return captions.with_values(self.encode(captions.values)).to_tensor()

    def spell(self, tokens: tf.Tensor) -> tf.Tensor:
        """From ids [captions, length] to uint8 rows whose non-zero bytes are the text. Any runtime can run it."""
        letters, may_follow_space, may_precede_space = map(tf.constant, self._spelling_tables)
        openings = tf.concat([tokens[:, :1] + len(self), tokens[:, 1:]], axis=1)
        previous = tf.concat([tf.zeros_like(tokens[:, :1]), tokens[:, :-1]], axis=1)
        spaces = ord(" ") * tf.gather(may_precede_space, previous) * tf.gather(may_follow_space, tokens)
        text = tf.concat([spaces[..., None], tf.gather(letters, openings)], axis=2)
        return tf.cast(tf.reshape(text, [-1, tokens.shape[1] * text.shape[2]]), tf.uint8)

    def decode(self, tokens: tf.Tensor | np.ndarray) -> list[str]:
        return [row[row > 0].tobytes().decode() for row in self.spell(tf.cast(tokens, tf.int32)).numpy()]

    @cached_property
    def _table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            entries = tf.lookup.KeyValueTensorInitializer(list(self.ids), list(self.ids.values()))
            return tf.lookup.StaticHashTable(entries, default_value=PAD)

    @cached_property
    def _spelling_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        words = [Word("", "", "", True, True)] * FIRST_WORD + list(self.words)
        forms = np.array([word.spelling.encode() for word in words] + [word.opening.encode() for word in words])
        return (
            forms.view(np.uint8).reshape(len(forms), -1).astype(np.int32),  # [2 × words, bytes], zero-padded
            np.array([not word.joins_previous for word in words], np.int32),
            np.array([not word.joins_next for word in words], np.int32),
        )


def common_words(found: WordCounts) -> tuple[Word, ...]:
    return tuple(word for word, count in zip(found.words, found.counts, strict=True) if count >= USUAL_MIN_COUNT)


def _min_count(counts: np.ndarray) -> int:
    """Drops rare words only as far as the captions can spare them: a small set keeps them all."""
    affordable = UNKNOWN_SHARE * counts.sum()
    return max(n for n in range(1, USUAL_MIN_COUNT + 1) if counts[counts < n].sum() <= affordable)
