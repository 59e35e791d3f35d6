"""Chooses the name that each photo's caption will have, in ops that every export format has.

The decoder never learns a name. It learns to write a slot token, given the name's role and number. The name's letters
take the slot's place when the caption is spelled.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Decoder, Features
from keras_vscap.decoding.request import Request
from keras_vscap.text import END, FIRST_WORD, NAME, PLURAL
from keras_vscap.text.attributes import is_content_word
from keras_vscap.text.names import (
    ANIMAL_ROLES,
    MAX_NAME_BYTES,
    NUMBERS,
    PERSON,
    ROLES,
    UNSAID,
    as_letters,
    slot_of,
    word_columns,
)

# An own name's role comes from the attributes, in a model that has no vectors for the everyday names.
TELLING_ROLES = (*ANIMAL_ROLES, "food", "vehicle")


class Chosen(NamedTuple):
    """Each [images, ...]."""

    slot: tf.Tensor  # its role and number, from `slot_of`. It is 0 where the caption gets no name.
    letters: tf.Tensor  # [images, 2, bytes]: the singular and the plural
    takes_an: tf.Tensor  # 1 or 0
    columns: tf.Tensor  # [images, 3]: its words' attributes, from `word_columns`
    confidence: tf.Tensor
    keywords: tf.Tensor  # [images, 2, bytes]: the name and its kind, or zeros where they are not sure

    @property
    def article(self) -> tf.Tensor:
        """As the speller numbers them. Rice and scissors take "some"."""
        return tf.where((self.slot - 1) % len(NUMBERS) == NUMBERS.index("count"), self.takes_an, 2)


class Recognized(NamedTuple):
    """Each [images]. Where close names are hard to tell apart, `name` is their `kind`."""

    name: tf.Tensor
    kind: tf.Tensor
    name_chance: tf.Tensor
    kind_chance: tf.Tensor
    cosine: tf.Tensor  # of the likeliest name
    kind_cosine: tf.Tensor
    nearest_cosine: tf.Tensor  # of any name


def choose_name(decoder: Decoder, features: Features, request: Request) -> Chosen:
    """From features with their `attributes`. A user's own name wins wherever it fits."""
    whole = tf.cast(features["regions"][:, 0], tf.float32)
    if decoder.name_detector is None:
        recognized, chosen = None, _no_name(keras.ops.shape(whole)[0])
    else:
        recognized = recognize(decoder, whole)
        chosen = _everyday_name(decoder, features, recognized, request)
    if "own_slots" not in request:
        return chosen
    own = _own_name(decoder, features, recognized, request)
    fits = own.slot > 0
    return Chosen(*(_where(fits, ours, theirs) for ours, theirs in zip(own, chosen, strict=True)))


def recognize(decoder: Decoder, whole: tf.Tensor) -> Recognized:
    names, constants, detector = decoder.schema.names, decoder.schema.constants, decoder.name_detector
    places = {name.text: place for place, name in enumerate(names)}
    kinds = np.array([places.get(name.kind, place) for place, name in enumerate(names)], np.int32)

    cosines = detector(tf.math.l2_normalize(whole, axis=1))
    chances = tf.nn.softmax(constants.name_scale * cosines + detector.bias.value)
    best = tf.argmax(chances, axis=1, output_type=tf.int32)
    kind, every_name = tf.gather(kinds, best), tf.range(len(names))
    is_of_kind = (kind[:, None] == kinds) | (kind[:, None] == every_name)
    best_chance = tf.reduce_max(chances, axis=1)
    kind_chance = tf.reduce_sum(chances * tf.cast(is_of_kind, tf.float32), axis=1)
    is_exact = best_chance >= constants.least_exact_chance
    return Recognized(
        name=tf.where(is_exact, best, kind),
        kind=kind,
        name_chance=tf.where(is_exact, best_chance, kind_chance),
        kind_chance=kind_chance,
        cosine=tf.reduce_sum(cosines * tf.cast(best[:, None] == every_name, tf.float32), axis=1),
        kind_cosine=tf.reduce_sum(cosines * tf.cast(kind[:, None] == every_name, tf.float32), axis=1),
        nearest_cosine=tf.reduce_max(cosines, axis=1),
    )


def _everyday_name(decoder: Decoder, features: Features, found: Recognized, request: Request) -> Chosen:
    names, constants = decoder.schema.names, decoder.schema.constants
    slots = tf.gather(np.array([slot_of(name.role, name.number) for name in names], np.int32), found.name)
    allowed = request.get("allowed_names", np.ones(len(names), np.float32))
    may_be_said = (slots > 0) & (tf.gather(allowed, found.name) > 0)

    columns = tf.gather(word_columns(names, decoder.schema.attributes), found.name)
    attributes = features["attributes"]
    usefulness = (
        constants.name_chance_weight * found.name_chance
        + constants.name_cosine_weight * found.cosine
        + constants.name_detected_weight * _detected(attributes, columns)
        + constants.name_at_home_weight * decoder.name_detector.at_home(attributes)
        + constants.name_bias
    )
    # On pictures like those that it was fine-tuned on, a model has its user's own words.
    is_tuned_on = tf.reduce_sum(tf.pad(decoder.familiarity(features), [[0, 0], [0, 1]])[:, 1:], axis=1) > 0.5
    may_be_said &= ~is_tuned_on & ~_may_be_a_person(decoder.schema, attributes, found)

    logit = constants.right_name_weight * found.name_chance + constants.right_kind_weight * found.kind_chance
    confidence = tf.sigmoid(logit + constants.right_name_bias)
    table = as_letters([form for name in names for form in (name.text, name.plural)])
    is_said = may_be_said & (usefulness > 0)
    least = tf.where(is_said, constants.least_keyword_chance, constants.least_keyword_name_chance)
    is_sure = may_be_said & (confidence >= least)
    has_kind = is_sure & (found.kind != found.name) & (tf.gather(allowed, found.kind) > 0)
    has_kind &= found.cosine - found.kind_cosine < constants.most_kind_gap
    keywords = _letters(table, 2 * tf.stack([found.name, found.kind], axis=1))
    return Chosen(
        slot=tf.where(is_said, slots, 0),
        letters=_letters(table, 2 * found.name[:, None] + [0, 1]),
        takes_an=tf.gather(np.array([name.takes_an for name in names], np.int32), found.name),
        columns=columns,
        confidence=confidence,
        keywords=keywords * tf.cast(tf.stack([is_sure, has_kind], axis=1), tf.int32)[:, :, None],
    )


def _may_be_a_person(schema: Schema, attributes: tf.Tensor, found: Recognized) -> tf.Tensor:
    """True where the name is an animal's, and could be meant for someone in the photo."""
    people = {name.text for name in schema.names if name.kind == PERSON}
    is_person = np.array([word in people for word in schema.attributes], np.float32)
    shows_person = tf.reduce_max(attributes * is_person, axis=1) >= schema.constants.least_person_chance
    is_animal = tf.gather(np.array([name.role in ANIMAL_ROLES for name in schema.names], np.int32), found.name) > 0
    return is_animal & shows_person & (found.kind_chance < schema.constants.animal_beside_person_chance)


def _detected(attributes: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The attribute detector's chance for a name. It is 0 unless it knows the first word and the last."""
    chances = _chances_at(attributes, columns)
    return tf.minimum(chances[:, 0], tf.maximum(chances[:, 1], chances[:, 2]))


def _chances_at(attributes: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """`columns` [images, n] count from 1, and 0 gives a chance of 0."""
    rows = tf.expand_dims(tf.range(keras.ops.shape(attributes)[0]), 1) * (1 + attributes.shape[1])
    return tf.gather(tf.reshape(tf.pad(attributes, [[0, 0], [1, 0]]), [-1]), rows + columns)


def without_padding(decoder: Decoder, features: Features, tokens: tf.Tensor) -> tf.Tensor:
    """Ends a caption [images, steps] at its name, unless the detector backs every word that follows.

    A decoder writes captions of the length that it learnt. Of a lone violin it then has too much to say.
    """
    schema, is_name = decoder.schema, tf.cast(tokens == NAME, tf.int32)
    is_content = [is_content_word(token.key) for token in schema.vocabulary.tokens]
    chances = _chances_at(features["attributes"], tf.gather(schema.vocabulary.places_among(schema.attributes), tokens))
    is_unbacked = tf.gather(np.array([0] * FIRST_WORD + is_content, np.int32), tokens)
    is_unbacked *= tf.cast(chances < schema.constants.least_chance_after_name, tf.int32)

    is_later = (tf.cumsum(is_name, axis=1) - is_name) * tf.cast(tokens != PLURAL, tf.int32)
    ending = END * tf.cast(tf.cumsum(is_later, axis=1) == 1, tf.int32)
    is_cut = tf.reduce_max(is_later * is_unbacked, axis=1, keepdims=True)
    return tf.where(is_cut * is_later > 0, ending, tokens)


def _own_name(decoder: Decoder, features: Features, recognized: Recognized | None, request: Request) -> Chosen:
    """A listed name must be about as near as the nearest everyday one. Examples must be near enough in themselves."""
    constants, whole = decoder.schema.constants, tf.cast(features["regions"][:, 0], tf.float32)

    def centred(vectors: tf.Tensor) -> tf.Tensor:
        return decoder.detector.normalize(tf.expand_dims(vectors, 1))[:, 0]

    rival = 1.0 if recognized is None else recognized.nearest_cosine[:, None]
    listed = tf.matmul(tf.math.l2_normalize(whole, axis=1), request["own_text_vectors"], transpose_b=True)
    examples = tf.math.l2_normalize(centred(request["own_example_vectors"]), axis=1)
    shown = tf.matmul(tf.math.l2_normalize(centred(whole), axis=1), examples, transpose_b=True)
    by_kind = [
        constants.name_scale * (listed - rival + constants.own_name_lead),
        constants.example_scale * (shown - constants.least_example_cosine),
    ]
    logits = tf.concat(by_kind, axis=1) + 1e3 * (request["own_allowed"] - 1)  # above 0 where a name fits
    best = tf.argmax(logits, axis=1, output_type=tf.int32)
    fits = tf.reduce_max(logits, axis=1) > 0

    letters = _letters(request["own_letters"], 2 * best[:, None] + [0, 1])
    slot = _own_slot(tf.gather(request["own_slots"], best), _role_shown(decoder, features, recognized))
    return Chosen(
        slot=tf.where(fits, slot, 0),
        letters=letters,
        takes_an=tf.gather(request["own_takes_an"], best),
        columns=tf.gather(request["own_columns"], best),
        confidence=tf.reduce_max(tf.nn.softmax(tf.pad(logits, [[0, 0], [0, 1]])), axis=1),  # against none, too
        keywords=letters * np.array([[1], [0]], np.int32),
    )


def _role_shown(decoder: Decoder, features: Features, recognized: Recognized | None) -> tf.Tensor:
    """The role of what the photo shows, as its place in `ROLES`. It is 0, a thing, where nothing tells it."""
    names = decoder.schema.names
    if recognized is not None:
        roles = [0 if name.role == UNSAID else ROLES.index(name.role) for name in names]
        return tf.gather(np.array(roles, np.int32), recognized.name)
    telling = [ROLES.index(role) if role in TELLING_ROLES else 0 for role in decoder.schema.attribute_roles]
    chances = features["attributes"] * (np.array(telling) > 0)
    role = tf.gather(np.array(telling, np.int32), tf.argmax(chances, axis=1, output_type=tf.int32))
    return tf.where(tf.reduce_max(chances, axis=1) > decoder.schema.constants.least_role_chance, role, 0)


def _own_slot(by_last_word: tf.Tensor, role_shown: tf.Tensor) -> tf.Tensor:
    """The photo has the last say, since a "chow" or a "kite" may well be an animal."""
    is_confirmed = (role_shown == 0) | (role_shown == (by_last_word - 1) // len(NUMBERS))
    return tf.where(is_confirmed, by_last_word, 1 + len(NUMBERS) * role_shown)


def _no_name(images: tf.Tensor | int) -> Chosen:
    none, letters = tf.zeros([images], tf.int32), tf.zeros([images, 2, MAX_NAME_BYTES], tf.int32)
    return Chosen(none, letters, none, tf.zeros([images, 3], tf.int32), tf.zeros([images]), letters)


def _letters(table: np.ndarray | tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    letters = tf.cast(tf.gather(table, rows), tf.int32)
    return tf.pad(letters, [[0, 0], [0, 0], [0, MAX_NAME_BYTES - table.shape[1]]])


def _where(condition: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(condition, [-1] + [1] * (first.shape.rank - 1)), first, second)
