"""What a model reads and writes. A model and its data must agree on it."""

import hashlib
import itertools
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vscap.data.language import Language
from keras_vscap.text.names import NUMBERS, ROLES, SLOTS, Name, format_names, parse_names, slot_of
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.utils.constants import Constants
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.tuning import TunedWeights

LISTS = ("styles", "tags", "word_tags", "attributes")


@dataclass(frozen=True)
class Schema:
    encoder: EncoderDescription
    vocabulary: Vocabulary
    styles: tuple[str, ...] = ()  # ids from 1 on; 0 asks for no style
    tags: tuple[str, ...] = ()  # parts of speech, by id
    word_tags: tuple[int, ...] = ()  # each token's usual tag
    attributes: tuple[str, ...] = ()  # what the detector looks for. Where it is empty, a new model chooses them.
    names: tuple[Name, ...] = field(default=(), repr=False)  # the things that a caption's name slot can stand for
    constants: Constants = Constants()
    tuned: TunedWeights = field(default=TunedWeights(), compare=False, repr=False)  # `encoder` has their checksum

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        labels: dict[str, Any] = {name: tuple(config[name]) for name in LISTS}
        encoder = EncoderDescription.from_config(config["encoder"]).with_tuning("")  # that comes with the weights
        stored: dict[str, Any] = {"names": parse_names(config["names"]), "constants": Constants(**config["constants"])}
        return cls(encoder, Vocabulary.from_config(config["vocabulary"]), **stored, **labels)

    def get_config(self) -> dict[str, Any]:
        labels = {name: list(getattr(self, name)) for name in LISTS}
        parts = {"encoder": self.encoder.get_config(), "vocabulary": self.vocabulary.get_config()}
        return parts | labels | {"names": format_names(self.names), "constants": asdict(self.constants)}

    @property
    def feature_size(self) -> int:
        return self.encoder.feature_size

    @property
    def feature_signature(self) -> dict[str, tf.TensorSpec]:
        return {
            "regions": tf.TensorSpec([None, None, self.feature_size], name="regions"),
            "mask": tf.TensorSpec([None, None], tf.bool, name="mask"),
        }

    @cached_property
    def language(self) -> Language:
        return Language(self.vocabulary, self.styles, self.constants, self.attributes, self.names, self.encoder)

    @cached_property
    def attribute_roles(self) -> tuple[str, ...]:
        """The role of each attribute that is a name too, and "" for the others."""
        roles = {form.lower(): name.role for name in self.names for form in (name.plural, name.text)}
        return tuple(roles.get(word, "") for word in self.attributes)

    @cached_property
    def attributes_replaced(self) -> np.ndarray:
        """[slots, attributes]: 1 for those of a slot's own role. The name takes the place of the likeliest of them."""
        table = np.zeros((SLOTS, len(self.attributes)), np.float32)
        for role, number in itertools.product(ROLES, NUMBERS):
            table[slot_of(role, number)] = [own == role for own in self.attribute_roles]
        return table

    @cached_property
    def fingerprint(self) -> int:
        """Travels in every batch, so that a model notices ids or features that are not its own."""
        return self._fingerprint(self.encoder.identity)

    @cached_property
    def photo_fingerprint(self) -> int:
        """That of batches with pixels, which suit a backbone however it has been trained."""
        return self._fingerprint("pixels for " + self.encoder.with_tuning("").identity)

    @property
    def stored_fingerprints(self) -> list[int]:
        """Those of stored features: with token ids, and with text."""
        return [self.fingerprint, digest(self.encoder.identity)]

    def _fingerprint(self, features: str) -> int:
        return digest([features, [token.text for token in self.vocabulary.tokens], self.styles])


def digest(value: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(value).encode()).digest()[:7])
