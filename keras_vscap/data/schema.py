"""What a model reads and writes. A model and its data must agree on it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.vision.description import EncoderDescription

LISTS = ("styles", "tags", "word_tags", "attributes")


@dataclass(frozen=True)
class Schema:
    encoder: EncoderDescription
    vocabulary: Vocabulary
    styles: tuple[str, ...] = ()  # ids from 1 on; 0 asks for no style
    tags: tuple[str, ...] = ()  # parts of speech, by id
    word_tags: tuple[int, ...] = ()  # each word's usual tag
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

    @cached_property
    def fingerprint(self) -> int:
        """Travels in every batch, so that a model notices ids or features that are not its own."""
        shared = json.dumps([self.encoder.identity, list(self.vocabulary.ids), self.styles, self.tags])
        return int.from_bytes(hashlib.sha256(shared.encode()).digest()[:7])
