"""What a model reads and writes. A model and its data must agree on it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import tensorflow as tf

from keras_vscap.text.language import Language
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
    attributes: tuple[str, ...] = ()  # what the detector looks for; if empty, the first content words
    constants: Constants = Constants()
    tuned: TunedWeights = field(default=TunedWeights(), compare=False, repr=False)  # `encoder` has their checksum

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        labels = {name: tuple(config[name]) for name in LISTS}
        encoder = EncoderDescription.from_config(config["encoder"]).with_tuning("")  # that comes with the weights
        constants = Constants(**config["constants"])
        return cls(encoder, Vocabulary.from_config(config["vocabulary"]), constants=constants, **labels)

    def get_config(self) -> dict[str, Any]:
        labels = {name: list(getattr(self, name)) for name in LISTS}
        parts = {"encoder": self.encoder.get_config(), "vocabulary": self.vocabulary.get_config()}
        return parts | labels | {"constants": asdict(self.constants)}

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
        return Language(self.vocabulary, self.styles, self.constants)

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
