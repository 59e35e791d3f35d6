"""A data set's styles and parts of speech, as ids in its batches."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vscap.schema import Schema
from keras_vscap.text.clauses import STYLES
from keras_vscap.text.grammar import HOW_TO_GET_IT, TAGS, Grammar, cached_grammar
from keras_vscap.text.tokenizer import fold
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Batch

logger = logging.getLogger(__name__)

MAX_STYLES = 256


class Labels:
    """The labels of one split. Users' own styles go before the parser's."""

    def __init__(self, manifest: Manifest, split: str, vocabulary: Vocabulary) -> None:
        self._folder, self._split, self._vocabulary = manifest.folder, split, vocabulary
        entries = list(manifest.entries(split))
        self._references = {entry.image: entry.captions for entry in entries}
        own = tf.constant([style for entry in entries for style in entry.styles if style], tf.string)
        self._own_styles = Counter(map(bytes.decode, fold(own).numpy()))

    @cached_property
    def grammar(self) -> Grammar | None:
        return cached_grammar(self._references, self._folder, punctuation=self._vocabulary.punctuation)

    def extend(self, schema: Schema) -> Schema:
        """The schema with whatever labels these captions have."""
        if len(self._own_styles) > MAX_STYLES:
            raise InputError(f"There are {len(self._own_styles)} styles, over the limit of {MAX_STYLES}.")
        parses = self.grammar.parses if self.grammar else {}
        if not self._own_styles and self.grammar:
            captions = itertools.chain(*self._references.values(), self.grammar.derived.values())
            counts = Counter(parses[caption].style for caption in captions)
        else:
            counts = self._own_styles
        if counts:
            logger.info("Styles: %s.", ", ".join(f"{style} {count}" for style, count in counts.most_common()))
        schema = replace(schema, styles=tuple(sorted(counts)))
        return replace(schema, tags=TAGS, word_tags=self._usual_tags(self.grammar)) if self.grammar else schema

    def _usual_tags(self, grammar: Grammar) -> tuple[int, ...]:
        counts = np.zeros((len(self._vocabulary), len(TAGS)), int)
        encoded = self._vocabulary.encode(list(grammar.parses)).to_list()
        for ids, parse in zip(encoded, grammar.parses.values(), strict=True):
            for word, tag in zip(ids, parse.tags.split(), strict=False):
                if word < len(counts):
                    counts[word, TAGS.index(tag)] += 1
        return tuple(counts.argmax(axis=1).tolist())

    def reader(self, schema: Schema) -> Callable[[Batch], Batch]:
        """A function from a batch with text to its `captions`, `styles`, `tags` and `is_reference`."""
        has_parsed_styles = bool(schema.styles) and not self._own_styles and set(schema.styles) <= set(STYLES)
        grammar = self.grammar if schema.tags or has_parsed_styles else Grammar({}, {})
        if grammar is None:
            raise InputError(f"This model learns parts of speech, which take English and a tagger: {HOW_TO_GET_IT}")
        style_ids = _table({style: number for number, style in enumerate(schema.styles, 1)}, 0)
        style_of = _table({text: parse.style for text, parse in grammar.parses.items()}, "")
        tags_of = _table({text: bytes(map(TAGS.index, p.tags.split())) for text, p in grammar.parses.items()}, b"")
        derived_of = _table(grammar.derived if has_parsed_styles and self._split == "train" else {}, "")

        def read(batch: Batch) -> Batch:
            derived = derived_of.lookup(batch["image"])[:, None]
            captions = tf.concat([batch["captions"], tf.ragged.boolean_mask(derived, derived != "")], axis=1)
            texts, ids = captions.to_tensor(), self._vocabulary.encode_groups(captions)
            styles = style_of.lookup(texts) if has_parsed_styles else fold(batch["styles"]).to_tensor()
            tags = tf.io.decode_raw(tags_of.lookup(texts), tf.uint8, fixed_length=tf.shape(ids)[2])
            return {
                "captions": ids,
                "is_reference": tf.sequence_mask(batch["captions"].row_lengths(), tf.shape(ids)[1]),
                "styles": style_ids.lookup(styles),
                "tags": tf.reshape(tf.cast(tags, tf.int32), tf.shape(ids)),  # zeros pad it, and 0 is the end's tag
            }

        return read


def _table(entries: dict[str, Any], default: Any) -> tf.lookup.StaticHashTable:
    entries = entries | {"": default}  # padding, and a table cannot be empty
    with tf.init_scope():
        pairs = tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values()))
        return tf.lookup.StaticHashTable(pairs, default)
