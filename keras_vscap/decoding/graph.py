"""The one graph from features to captions. Keras, `vscap caption` and every export run it."""

from functools import partial

import keras
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.decoding.beam import Hypotheses, beam_search
from keras_vscap.decoding.contract import Context, Decoder, Features, notes_by_token
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.keywords import keywords
from keras_vscap.decoding.naming import choose_name, without_padding
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.request import Request
from keras_vscap.decoding.rules import NEVER, Rules
from keras_vscap.decoding.sampling import roll_out, sampler
from keras_vscap.decoding.steering import rules_for
from keras_vscap.text import NAME, UNKNOWN
from keras_vscap.text.vocabulary import Vocabulary

Outputs = dict[str, tf.Tensor]


def caption_graph(
    decoder: Decoder,
    features: Features,
    request: Request,
    options: DecodingOptions,
    *,
    seed: tf.Tensor | None = None,
    notes: bool = False,
) -> Outputs:
    """Writes each image's captions, the best first. `decoding/outputs.py` reads the result.

    Args:
        decoder: The model.
        features: The images'.
        request: The style and the rules, from `make_request`. It may also have `edits` to the attributes.
        options: Only what shapes the graph is read from these: the beam's width, `n_best` and sampling.
        seed: For sampling.
        notes: Whether to add what an explanation needs.

    Returns:
        Each [images, n_best, ...]: `tokens`, `text` in UTF-8 among zeros, `score`, `confidence`, and `is_found`, which
        is false for a place that no caption could fill. Each image's `keywords`.
        With `notes`, also each token's `word_numbers`, its `attention`
        and `tags` where the model has them, and the detected `attributes` [images, attributes].
    """
    vocabulary, rules = decoder.schema.vocabulary, rules_for(decoder.schema, request)
    detected = decoder.with_attributes(features)
    name = choose_name(decoder, detected, request) if decoder.schema.names else None
    if name is not None:
        name = name._replace(slot=_unless_edited(name.slot, decoder.schema, request))
    context = decoder.context(
        edited(detected, request) | ({} if name is None else {"name_slot": name.slot, "name_columns": name.columns})
    )
    styles = tf.fill([context.images], request["style"])
    if options.sample:
        found = _sample(decoder, context, styles, rules, options, seed)
    else:
        found = beam_search(decoder, context, styles, rules, options, notes=notes)

    if name is not None and not options.sample:
        best = tf.where(
            request["may_shorten"] > 0, without_padding(decoder, detected, found.tokens[:, 0]), found.tokens[:, 0]
        )
        best = tf.expand_dims(best, 1)
        found = found._replace(tokens=tf.concat([best, found.tokens[:, 1:]], axis=1) if options.n_best > 1 else best)

    rows = tf.reshape(found.tokens, [-1, rules.steps])
    confidence = decoder.confidence(detected, found.tokens)  # so that an edit cannot vouch for its own word
    spell = partial(vocabulary.spell, restart_step=request.get("restart_step", 0))
    if name is None:
        text = spell(rows)
    else:
        images = tf.range(context.images * options.n_best) // options.n_best
        text = spell(rows, tf.gather(name.letters, images), tf.gather(name.article, images))
        has_name = tf.reduce_max(tf.cast(found.tokens == NAME, tf.int32), axis=2) > 0
        confidence = tf.where(has_name, (name.confidence * decoder.trust_in_names(features))[:, None], confidence)
    if "unknown_words" in request:  # nothing in the model can vouch for them
        confidence *= decoder.schema.constants.unknown_word_factor ** tf.cast(request["unknown_words"], tf.float32)
    outputs = {
        "tokens": found.tokens,
        "text": tf.reshape(text, [-1, options.n_best, keras.ops.shape(text)[1]]),
        "score": found.scores,
        "is_found": found.scores > NEVER / 2,
        "confidence": confidence,
    }
    if decoder.detector is not None:
        outputs["keywords"] = keywords(decoder, detected, name, request)
    if not notes:
        return outputs
    outputs["word_numbers"] = tf.reshape(word_numbers(vocabulary, rows), [-1, options.n_best, rules.steps])
    if decoder.detector is not None:
        outputs["attributes"] = detected["attributes"]
    if "attention" in found.notes:
        outputs["attention"] = found.notes["attention"]
    if "tag" in found.notes:
        outputs["tags"] = tf.cast(found.notes["tag"][..., 0], tf.int32)
    return outputs


def edited(features: Features, request: Request) -> Features:
    """With the request's `edits` in place of those attributes that it marks in `is_edited`."""
    if "edits" not in request:
        return features
    return features | {"attributes": tf.where(request["is_edited"], request["edits"], features["attributes"])}


def _unless_edited(slot: tf.Tensor, schema: Schema, request: Request) -> tf.Tensor:
    """An edit such as dog=cat has the last say, so the caption then gets no name of that role."""
    if "edits" not in request:
        return slot
    overlaps = tf.gather(schema.attributes_replaced, slot) * tf.cast(request["is_edited"], tf.float32)
    return tf.where(tf.reduce_max(overlaps, axis=1) > 0, 0, slot)


def _sample(
    decoder: Decoder, context: Context, styles: tf.Tensor, rules: Rules, options: DecodingOptions, seed: tf.Tensor
) -> Hypotheses:
    styles = tf.repeat(styles[:, None], options.n_best, axis=1)
    tokens = roll_out(decoder, context, styles, sampler(seed, options), rules).tokens
    forced = teacher_force(decoder, context, tokens, styles)
    notes = {name: forced.unpack(values, tokens) for name, values in notes_by_token(decoder, forced.notes).items()}
    return Hypotheses(tokens, forced.log_probabilities(tokens), notes)


def word_numbers(vocabulary: Vocabulary, tokens: tf.Tensor) -> tf.Tensor:
    """Which word each token belongs to, counted from 1. The end token and padding have 0."""
    return tf.cumsum(vocabulary.word_starts(tokens), axis=1) * tf.cast(tokens >= UNKNOWN, tf.int32)
