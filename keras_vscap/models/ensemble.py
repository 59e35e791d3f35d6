"""Several word-by-word captioners as one decoder, which averages their next-word probabilities."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Memory, Notes, Projected, Rows, SplitCell, State, Step
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.confidence import Calibration
from keras_vscap.decoding.contract import Context, Features, Reading, decode_step
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.search import Search
from keras_vscap.models.feature_captioner import FeatureCaptioner
from keras_vscap.models.word_by_word import WordByWordCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry
from tfrecords_tools.photos import Photo


class _Members(SplitCell):
    """Steps every member's stack. Its memory is their contexts, and its state is all their states in a row."""

    def __init__(self, members: Sequence[WordByWordCaptioner]) -> None:
        super().__init__([], [], len(members[0].schema.vocabulary))
        self.members = list(members)

    def project(self, inputs: Projected, memory: Memory, rows: Rows) -> Projected:
        return inputs

    def recur(self, projected: Projected, state: State, memory: Memory, rows: Rows) -> Step:
        (words, styles), contexts = projected, memory["contexts"]
        states = tf.nest.pack_sequence_as([context.first_states for context in contexts], list(state))
        votes = []
        for number, member in enumerate(self.members):
            outputs, states[number], _ = decode_step(member, contexts[number], rows, words, styles, states[number])
            votes.append(tf.nn.log_softmax(member.logits(outputs)))
        mean = tf.reduce_logsumexp(tf.stack(votes), axis=0) - math.log(len(votes))
        return Step(mean, tuple(tf.nest.flatten(states)), {})


class Ensemble(FeatureCaptioner):
    """A decoder with no weights of its own. Members may be of different families, and each has its own detector."""

    hinted_columns: np.ndarray | None = None
    attribute_count = 0
    settings = detector = name_detector = None

    def __init__(self, members: Sequence[object], names: Sequence[object]) -> None:
        self._members = list(map(_member, members, names))
        self.schema = _shared_schema(self._members, names)
        self.cells: Sequence[SplitCell] = [_Members(self._members)]
        self.search = Search(self)

    def context(self, features: Features, training: bool = False) -> Context:
        contexts = [member.context(features) for member in self._members]
        first_state = tuple(tf.nest.flatten([context.first_states for context in contexts]))
        return Context([{"contexts": contexts}], [first_state], contexts[0].images)

    def feed(self, level: int, reading: Reading, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        return reading.words, reading.styles

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return outputs

    def tag_logits(self, notes: Notes) -> None:
        return None

    @property
    def calibration(self) -> tuple[Calibration, ...]:
        return tuple(member.calibration for member in self._members)

    def with_attributes(self, features: Features) -> Features:
        return features

    def familiarity(self, features: Features) -> tf.Tensor:
        return tf.concat([member.familiarity(features) for member in self._members], axis=1)

    def trust_in_names(self, features: Features) -> tf.Tensor:
        return tf.reduce_mean([member.trust_in_names(features) for member in self._members], axis=0)

    def confidence(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean([member.confidence(features, tokens) for member in self._members], axis=0)

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        return self.search.candidates(features, options)

    def encode_photo(self, photo: Photo) -> NoReturn:
        raise InputError("An ensemble has no one attention or detector to show. Explain its members one by one.")

    def export(self, *arguments: object, **options: object) -> NoReturn:
        raise InputError("An ensemble only captions. Export its members one by one.")

    def has_seen(self, entry: Entry) -> bool:
        return any(member.has_seen(entry) for member in self._members)


def _member(model: object, name: object) -> WordByWordCaptioner:
    if not isinstance(model, WordByWordCaptioner):
        raise InputError(f"{name} cannot join an ensemble, which takes Keras models that write word by word.")
    return model


def _shared_schema(members: Sequence[WordByWordCaptioner], names: Sequence[object]) -> Schema:
    for member, name in zip(members, names, strict=True):
        ours, first = member.schema, members[0].schema
        if ours.encoder.identity != first.encoder.identity:
            raise InputError(f"{name} reads other features than {names[0]}. Train them on one data set.")
        if [token.text for token in ours.vocabulary.tokens] != [token.text for token in first.vocabulary.tokens]:
            raise InputError(f"{name} has another vocabulary than {names[0]}. Train them on one data set.")
    # A style's id must mean the same to every member.
    styles = first.styles if all(member.schema.styles == first.styles for member in members) else ()
    return replace(first, styles=styles, tags=(), word_tags=(), names=())
