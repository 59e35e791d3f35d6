"""What a model reads and writes. A model and its data must agree on it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tensorflow as tf

from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError

LISTS = ("styles", "tags", "word_tags", "attributes")


@dataclass(frozen=True)
class Schema:
    encoder: EncoderDescription
    vocabulary: Vocabulary
    styles: tuple[str, ...] = ()  # ids from 1 on; 0 asks for no style
    tags: tuple[str, ...] = ()  # parts of speech, by id
    word_tags: tuple[int, ...] = ()  # each token's usual tag
    attributes: tuple[str, ...] = ()  # what the detector looks for; if empty, the first content words

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        labels = {name: tuple(config[name]) for name in LISTS}
        encoder = EncoderDescription.from_config(config["encoder"])
        return cls(encoder, Vocabulary.from_config(config["vocabulary"]), **labels)

    def get_config(self) -> dict[str, Any]:
        labels = {name: list(getattr(self, name)) for name in LISTS}
        return {"encoder": self.encoder.get_config(), "vocabulary": self.vocabulary.get_config(), **labels}

    @property
    def feature_size(self) -> int:
        return self.encoder.feature_size

    @property
    def feature_signature(self) -> dict[str, tf.TensorSpec]:
        return {
            "regions": tf.TensorSpec([None, None, self.feature_size], name="regions"),
            "mask": tf.TensorSpec([None, None], tf.bool, name="mask"),
        }

    def style_id(self, style: str | None) -> int:
        names = [name.casefold() for name in self.styles]
        if style is None or style.casefold() in names:
            return 0 if style is None else 1 + names.index(style.casefold())
        cure = f"It has: {', '.join(self.styles)}." if names else "Train with --set styles=true."
        raise InputError(f"This model has no style {style!r}. {cure}")

    @cached_property
    def fingerprint(self) -> int:
        """Travels in every batch, so that a model notices ids or features that are not its own."""
        texts = [token.text for token in self.vocabulary.tokens]
        shared = json.dumps([self.encoder.identity, texts, self.styles])
        return int.from_bytes(hashlib.sha256(shared.encode()).digest()[:7])
