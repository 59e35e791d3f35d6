"""A data set's styles and parts of speech, as ids in its batches."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import tensorflow as tf

from keras_vscap.data.mixing import Source
from keras_vscap.data.schema import Schema
from keras_vscap.text import END
from keras_vscap.text.clauses import STYLES
from keras_vscap.text.grammar import HOW_TO_GET_IT, TAGS, Grammar, cached_grammar, is_english
from keras_vscap.text.tokenizer import fold
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch

logger = logging.getLogger(__name__)

MAX_STYLES = 256

Value = TypeVar("Value", int, str, bytes)


class Labels:
    """The labels of one split. Users' own styles go before the parser's."""

    def __init__(self, sources: Sequence[Source], split: str, vocabulary: Vocabulary) -> None:
        self._sources, self._split, self._vocabulary = sources, split, vocabulary
        self._entries = [entry for source in sources for entry in source.entries(split)]
        own = tf.constant([style for entry in self._entries for style in entry.styles if style], tf.string)
        self._own_styles = Counter(map(bytes.decode, fold(own).numpy()))

    @cached_property
    def grammar(self) -> Grammar | None:
        """None unless every source has one. Since names can repeat, `derived` goes by an image's joined captions."""
        merged = Grammar({}, {})
        for source in self._sources:
            references = {entry.image: entry.captions for entry in source.entries(self._split)}
            if (grammar := cached_grammar(references, source.manifest.folder)) is None:
                return None
            merged.parses.update(grammar.parses)
            merged.derived.update({"".join(references[image]): text for image, text in grammar.derived.items()})
        return merged

    def add_to(self, schema: Schema, *, styles: bool | None, tags: bool) -> Schema:
        """A new model's schema, with the labels that it asks for. With `styles` None, only the user's own."""
        parses_styles = bool(styles) and not self._own_styles
        if (parses_styles or tags) and self.grammar is None and is_english([e.captions[0] for e in self._entries]):
            raise InputError(f"Styles and parts of speech need the tagger. To get it: {HOW_TO_GET_IT}")
        counts = Counter() if styles is False else self._own_styles
        if parses_styles and self.grammar:
            captions = itertools.chain(*(entry.captions for entry in self._entries), self.grammar.derived.values())
            counts = Counter(self.grammar.parses[caption].style for caption in captions)
        if counts:
            logger.info("Styles: %s.", ", ".join(f"{style} {count}" for style, count in counts.most_common()))
        schema = replace(schema, styles=_checked(sorted(counts)))
        return replace(schema, tags=TAGS, word_tags=self._usual_tags()) if tags and self.grammar else schema

    def extend(self, schema: Schema, *, takes_styles: bool) -> Schema:
        """A trained model's schema, with the user's own styles and the usual tags of its tokens."""
        if takes_styles:
            new = sorted(self._own_styles.keys() - set(schema.styles))
            schema = replace(schema, styles=_checked([*schema.styles, *new]))
        if not schema.tags:
            return schema
        tags = self._usual_tags() if self.grammar else (TAGS.index("NOUN"),) * len(self._vocabulary)
        return replace(schema, word_tags=schema.word_tags + tags[len(schema.word_tags) :])

    def _usual_tags(self) -> tuple[int, ...]:
        pairs = Counter(pair for _, ids, tags in self._tagged for pair in zip(ids, tags, strict=False))
        usual = {token: tag for (token, tag), _ in reversed(pairs.most_common())}
        return tuple(usual.get(token, 0) for token in range(len(self._vocabulary)))

    @cached_property
    def _tagged(self) -> list[tuple[str, list[int], list[int]]]:
        return list(self._tag())

    def _tag(self) -> Iterator[tuple[str, list[int], list[int]]]:
        """Each parsed caption, its tokens, and each one's tag, which is its word's. The end token is left out."""
        if not self.grammar:
            return
        parses, vocabulary = self.grammar.parses, self._vocabulary
        # Text between spaces is one word, but none if it is punctuation that the vocabulary drops or moves.
        chunks = list({chunk for caption in parses for chunk in caption.split()})
        starts = vocabulary.word_starts(vocabulary.encode([f"a {chunk}" for chunk in chunks]))
        sizes = dict(zip(chunks, tf.reduce_sum(starts[:, 1:], axis=1).numpy().tolist(), strict=True))
        encoded = vocabulary.encode(list(parses))
        for text, ids, starts in zip(parses, encoded.to_list(), vocabulary.word_starts(encoded).to_list(), strict=True):
            tagged = zip(text.split(), parses[text].tags.split(), strict=False)
            by_word = [TAGS.index(tag) for chunk, tag in tagged for _ in range(sizes[chunk])] or [0]
            words = itertools.accumulate(starts[: len(ids) - ids.count(END)])
            yield text, ids, [by_word[min(word, len(by_word)) - 1] for word in words]

    def reader(self, schema: Schema) -> Callable[[Batch], Batch]:
        """A function from a batch with text to its `captions`, `styles`, `tags` and `is_reference`.

        Where the captions cannot be parsed there are no `tags`, and only the user's own styles.
        """
        has_parsed_styles = not self._own_styles and not set(STYLES).isdisjoint(schema.styles)
        parsed = self.grammar if schema.tags or has_parsed_styles else None
        grammar = parsed or Grammar({}, {})
        style_ids = _table({style: number for number, style in enumerate(schema.styles, 1)}, 0)
        style_of = _table({text: parse.style for text, parse in grammar.parses.items()}, "")
        tags_of = _table({text: bytes(tags) for text, _, tags in self._tagged} if schema.tags else {}, b"")
        derived_of = _table(grammar.derived if has_parsed_styles and self._split == "train" else {}, "")

        def read(batch: Batch) -> Batch:
            derived = derived_of.lookup(tf.strings.reduce_join(batch["captions"], axis=1))[:, None]
            captions = tf.concat([batch["captions"], tf.ragged.boolean_mask(derived, derived != "")], axis=1)
            texts, ids = captions.to_tensor(), self._vocabulary.encode_groups(captions)
            styles = style_of.lookup(texts) if has_parsed_styles else fold(batch["styles"]).to_tensor()
            labels = {
                "captions": ids,
                "is_reference": tf.sequence_mask(batch["captions"].row_lengths(), tf.shape(ids)[1]),
                "styles": style_ids.lookup(styles),
            }
            if parsed and schema.tags:  # zeros pad the tags, and 0 is the end's
                tags = tf.io.decode_raw(tags_of.lookup(texts), tf.uint8, fixed_length=tf.shape(ids)[2])
                labels["tags"] = tf.reshape(tf.cast(tags, tf.int32), tf.shape(ids))
            return labels

        return read


def _checked(styles: list[str]) -> tuple[str, ...]:
    if len(styles) > MAX_STYLES:
        raise InputError(f"There are {len(styles)} styles, over the limit of {MAX_STYLES}.")
    return tuple(styles)


def _table(entries: dict[str, Value], default: Value) -> tf.lookup.StaticHashTable:
    entries = entries | {"": default}  # padding, and a table cannot be empty
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values())), default
    )
