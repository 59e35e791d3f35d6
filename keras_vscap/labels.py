"""A data set's styles and parts of speech, as ids in its batches."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vscap.schema import Schema
from keras_vscap.text.grammar import HOW_TO_GET_IT, STYLES, TAGS, Parse, cached_parses
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Batch

logger = logging.getLogger(__name__)

MAX_STYLES = 256


class Labels:
    """The labels of one split. Users' own styles go before the parser's."""

    def __init__(self, manifest: Manifest, split: str, vocabulary: Vocabulary) -> None:
        self._folder, self._vocabulary = manifest.folder, vocabulary
        entries = list(manifest.entries(split))
        self._captions = [caption for entry in entries for caption in entry.captions]
        self._own_styles = Counter(style.lower() for entry in entries for style in entry.styles if style)

    @cached_property
    def parses(self) -> dict[str, Parse] | None:
        return cached_parses(self._captions, self._folder, punctuation=self._vocabulary.punctuation)

    def extend(self, schema: Schema) -> Schema:
        """The schema with whatever labels these captions have."""
        if len(self._own_styles) > MAX_STYLES:
            raise InputError(
                f"There are {len(self._own_styles)} styles, over the limit of {MAX_STYLES}. Check the column."
            )
        counts = self._own_styles or Counter(parse.style for parse in (self.parses or {}).values())
        if counts:
            logger.info("Styles: %s.", ", ".join(f"{style} {count}" for style, count in counts.most_common()))
        schema = replace(schema, styles=tuple(sorted(counts)))
        return replace(schema, tags=TAGS, word_tags=self._usual_tags(self.parses)) if self.parses else schema

    def _usual_tags(self, parses: dict[str, Parse]) -> tuple[int, ...]:
        counts = np.zeros((len(self._vocabulary), len(TAGS)), int)
        for ids, parse in zip(self._vocabulary.encode(list(parses)).to_list(), parses.values(), strict=True):
            for word, tag in zip(ids, parse.tags, strict=False):
                if word < len(counts):
                    counts[word, TAGS.index(tag)] += 1
        return tuple(counts.argmax(axis=1).tolist())

    def reader(self, schema: Schema) -> Callable[[Batch, tf.Tensor], Batch]:
        """A function from a batch with text, and its captions' ids, to its `styles` and `tags`."""
        parsed_styles = bool(schema.styles) and not self._own_styles and set(schema.styles) <= set(STYLES)
        parses = self.parses if schema.tags or parsed_styles else {}
        if parses is None:
            raise InputError(
                f"This model learns from parts of speech, which take English and a tagger: {HOW_TO_GET_IT}"
            )
        style_ids = _table({style: number for number, style in enumerate(schema.styles, 1)}, 0)
        style_of = _table({caption: parse.style for caption, parse in parses.items()}, "")
        tags_of = _table({caption: bytes(map(TAGS.index, parse.tags)) for caption, parse in parses.items()}, b"")

        def read(batch: Batch, ids: tf.Tensor) -> Batch:
            captions = batch["captions"].to_tensor()
            styles = (
                style_of.lookup(captions) if parsed_styles else tf.strings.lower(batch["styles"], "utf-8").to_tensor()
            )
            tags = tf.io.decode_raw(tags_of.lookup(captions), tf.uint8, fixed_length=tf.shape(ids)[2])
            tags = tf.reshape(tf.cast(tags, tf.int32), tf.shape(ids))  # zeros pad it, and 0 is the end's tag
            return {"styles": style_ids.lookup(styles)} | ({"tags": tags} if schema.tags else {})

        return read


def _table(entries: dict[str, Any], default: Any) -> tf.lookup.StaticHashTable:
    entries = entries | {"": default}  # padding, and a table cannot be empty
    with tf.init_scope():
        return tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values())), default
        )
