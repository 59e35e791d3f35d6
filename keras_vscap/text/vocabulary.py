"""The tokens that a model knows: captions to ids, ids to text, and ids to words."""

import logging
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text

from keras_vscap.text import END, FIRST_WORD, PAD, UNKNOWN, as_text, scored_words, tokenizer
from keras_vscap.text.spelling import Speller
from keras_vscap.text.token_list import MAX_LENGTH, MAX_TOKENS, OPENING, TokenList
from keras_vscap.text.tokens import NAME_TOKENS, NO_CLOSING, Token, as_bytes
from keras_vscap.text.word_counts import WordCounts, distinct
from keras_vscap.utils.settings import Settings, bounded
from tfrecords_tools.errors import InputError

logger = logging.getLogger(__name__)

OUTSIDE_IDS = 2**30
CAPTIONS_AT_ONCE = 50_000
LONGEST_CAPTIONS = 5000


@dataclass(frozen=True)
class TextSettings(Settings):
    punctuation: bool = True
    max_words: int = bounded(10_000, 1)
    min_count: int | None = bounded(None, 1)
    max_length: int | None = bounded(None, 1, MAX_LENGTH)
    everyday_names: bool = False  # for English: learn to write a name that is given, as the shipped models do


class Vocabulary(TokenList):
    """Frequent words are single tokens. Pieces and bytes spell all other text, exactly as it was typed."""

    @classmethod
    def learn(cls, captions: Sequence[str], settings: TextSettings) -> "Vocabulary":
        counts = WordCounts.of(captions, punctuation=settings.punctuation)
        return cls.of(counts.tokens(settings.min_count, settings.max_words), counts, captions, settings)

    @classmethod
    def of(
        cls, tokens: tuple[Token, ...], counts: WordCounts, captions: Sequence[str], settings: TextSettings
    ) -> "Vocabulary":
        """With room for the longest caption: padding is free, so a generous limit costs nothing."""
        if not any(character.isalnum() for text in counts.counts for character in text):
            raise InputError("No word occurs in the training captions.")
        if settings.everyday_names:
            tokens = distinct([*NAME_TOKENS, *tokens])
        unlimited = cls(tokens, MAX_TOKENS, 0, counts.closing, settings.punctuation, counts.pretokenized)
        measured = captions if settings.max_length else _longest(captions)  # a given limit may cut any of them
        parts = (measured[first : first + CAPTIONS_AT_ONCE] for first in range(0, len(measured), CAPTIONS_AT_ONCE))
        lengths = [
            [tf.reduce_sum(unlimited.word_starts(ids), axis=1), ids.row_lengths() - 1]
            for ids in map(unlimited.encode, parts)
        ]
        words, sizes = np.concatenate(lengths, axis=1)
        max_length = settings.max_length or min(int(words.max()), MAX_LENGTH)
        max_tokens = max(max_length, min(int(sizes.max()), MAX_TOKENS))
        if cut := int(((words > max_length) | (sizes > max_tokens)).sum()):
            logger.warning("%d of %d captions are cut to max_length=%d words.", cut, len(captions), max_length)
        return replace(unlimited, max_length=max_length, spare_tokens=max_tokens - max_length)

    def word_starts(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
        """1 for each token of [captions, length] that starts a word. A caption's first always does."""
        starts = tf.ragged.map_flat_values(lambda flat: tf.gather(self.starts_word, known(flat, len(self))), ids)
        return tf.concat([tf.cast(ids[:, :1] >= UNKNOWN, tf.int32), starts[:, 1:]], axis=1)

    def encode(self, captions: tf.Tensor | Sequence[str]) -> tf.RaggedTensor:
        """Ids with the end token, which a caption that was cut short does not get."""
        texts = tf.convert_to_tensor(captions, tf.string)
        ids = self._longest_matches(texts) if self.is_lossless else self._whole_words(texts)
        # On flat values, since ragged broadcasting is slow both to trace and to run.
        firsts = tf.gather(ids.row_starts(), ids.value_rowids())
        starts = tf.cumsum(tf.gather(self.starts_word, known(ids.values, len(self))))
        words = 1 + starts - tf.gather(starts, firsts)  # a caption's first token always starts a word
        places = tf.range(tf.size(firsts, tf.int64)) - firsts
        kept = tf.ragged.boolean_mask(ids, ids.with_values((words <= self.max_length) & (places < self.max_tokens)))
        return _append(kept, END, where=kept.row_lengths() == ids.row_lengths())

    def encode_groups(self, captions: tf.RaggedTensor) -> tf.Tensor:
        """From text [images, captions] to ids [images, captions, length], padded with zeros."""
        return captions.with_values(self.encode(captions.values)).to_tensor()

    @cached_property
    def spell(self) -> Speller:
        return Speller(self.tokens, self.closing)

    def decode(self, tokens: tf.Tensor | np.ndarray) -> list[str]:
        return list(map(as_text, self.spell(tf.cast(tokens, tf.int32)).numpy()))

    def word_ids(self, tokens: np.ndarray) -> np.ndarray:
        """From token ids [..., length] to an id for each word that the scorer would see, and the end token.

        A word with no token of its own has an id past the vocabulary's size.
        """
        if not self.is_lossless:
            return tokens
        rows = tokens.reshape(-1, tokens.shape[-1])
        words = self._plain_words[rows]
        if len(spelled_out := np.flatnonzero((words == UNKNOWN).any(axis=1))):
            found = [
                [self.ids.get(word) or len(self) + zlib.crc32(word.encode()) % OUTSIDE_IDS for word in split]
                for split in map(scored_words.tokenize, self.decode(rows[spelled_out]))
            ]
            words = np.pad(words, [(0, 0), (0, max(0, 1 + max(map(len, found)) - words.shape[1]))])
            words[spelled_out] = PAD
            for row, ids in zip(spelled_out, found, strict=True):
                words[row, : len(ids) + 1] = [*ids, END if END in rows[row] else PAD]
        return words.reshape(*tokens.shape[:-1], -1)

    def words(self, tokens: tf.Tensor) -> tf.Tensor:
        """`word_ids`, for a graph that runs beside Python."""
        words = tf.numpy_function(self.word_ids, [tokens], tf.int32, stateful=False)
        return tf.ensure_shape(words, [*tokens.shape[:-1], None])

    def _longest_matches(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = tokenizer.tidy(texts, punctuation=self.punctuation, pretokenized=self.pretokenized)
        open_ended = tf.strings.regex_replace(texts, f"(.){re.escape(self.closing)}$", r"\1")
        latin = OPENING + tf.strings.unicode_transcode(open_ended, "ISO-8859-1", "UTF-8")
        chunks = tf.strings.split(tf.strings.regex_replace(latin, " ", "\n "), "\n")
        different, places = tf.unique(chunks.values)
        ids = chunks.with_values(tf.gather(self._matcher.tokenize(different), places)).merge_dims(1, 2)
        # An empty caption matches nothing.
        ids = tf.cast(tf.ragged.boolean_mask(ids, ids.with_values(ids.values != PAD)), tf.int32)
        is_unclosed = (open_ended == texts) & bool(self.closing)
        return _append(ids, FIRST_WORD + self.tokens.index(NO_CLOSING), where=is_unclosed)

    def _whole_words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Each word outside the vocabulary keeps an id of its own, past the vocabulary's size."""
        keys = tokenizer.fold(tokenizer.split(tokenizer.tidy(texts), punctuation=self.punctuation))
        ids = self._table.lookup(keys.values)
        outside = len(self) + tf.strings.to_hash_bucket_fast(keys.values, OUTSIDE_IDS)
        return keys.with_values(tf.cast(tf.where(ids == PAD, outside, ids), tf.int32))

    @cached_property
    def _table(self) -> tf.lookup.StaticHashTable:
        entries = self.by_bytes if self.is_lossless else self.ids
        with tf.init_scope():
            values = np.array(list(entries.values()), np.int64)
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list(entries), values), PAD)

    @cached_property
    def _matcher(self) -> tf_text.WordpieceTokenizer:
        longest = 1 + max(len(as_bytes(form)) for token in self.tokens for form in (token.text, token.opening))
        return tf_text.WordpieceTokenizer(self._table, "", max_bytes_per_word=2**30, max_chars_per_token=longest)

    @cached_property
    def _plain_words(self) -> np.ndarray:
        """By id: the word's id if the scorer takes the token as one word wherever it stands, and else UNKNOWN."""

        def is_plain(token: Token) -> bool:
            forms = {token.spelling, token.opening, token.spelling + self.closing}
            return token.is_word and all(scored_words.tokenize(form) == [token.key] for form in forms)

        words = [self.ids[token.key] if is_plain(token) else UNKNOWN for token in self.tokens]
        return np.array([*range(FIRST_WORD), *words], np.int32)


def known(ids: tf.Tensor, size: int) -> tf.Tensor:
    """To a decoder, all words outside its vocabulary are the unknown word."""
    return tf.where(ids < size, ids, UNKNOWN)


def _longest(captions: Sequence[str]) -> list[str]:
    """Those with the most bytes, and those with the most spaces."""
    sizes = [[len(caption.encode()) for caption in captions], [caption.count(" ") for caption in captions]]
    return [captions[number] for number in np.unique(np.argsort(sizes)[:, -LONGEST_CAPTIONS:])]


def _append(ids: tf.RaggedTensor, token: int, where: tf.Tensor) -> tf.RaggedTensor:
    counts = tf.cast(where, tf.int64)
    places = tf.range(tf.size(ids.values, tf.int64)) + tf.gather(tf.cumsum(counts, exclusive=True), ids.value_rowids())
    filled = tf.fill([tf.size(places, tf.int64) + tf.reduce_sum(counts)], token)
    values = tf.tensor_scatter_nd_update(filled, places[:, None], ids.values)
    return tf.RaggedTensor.from_row_lengths(values, ids.row_lengths() + counts, validate=False)
