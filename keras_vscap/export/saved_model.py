"""A SavedModel for TF Serving, with core ops only."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import STYLED
from keras_vscap.decoding.rules import NEVER
from keras_vscap.export.photo_graph import decode_photos
from keras_vscap.export.plan import Outputs, Plan, Traced, traced
from keras_vscap.export.probes import probe_photos
from keras_vscap.runtime.saved_model import DESCRIPTION_FILE, EXTRA_FOLDER, Inputs, servable_bytes
from keras_vscap.runtime.serving import predict_request
from keras_vscap.text.spelling import as_strings
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.lite import holding
from keras_vscap.vision.regions import most_attended

TOP_ATTRIBUTES = 10
WARM_UP_FILE = "tf_serving_warmup_requests"


def write_saved_model(plan: Plan, path: Path) -> None:
    signatures = _photo_signatures(plan, plan.encoder) if plan.encoder else _feature_signatures(plan)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(holding(plan.variables), str(path), signatures, options)
    (path / EXTRA_FOLDER).mkdir()
    (path / DESCRIPTION_FILE).write_text(json.dumps(plan.description, indent=1))

    examples: Inputs = {
        "image_bytes": [servable_bytes(probe_photos(1)[0])],
        "style": [b""],
        "regions": np.zeros((1, plan.region_count, plan.model.schema.feature_size), np.float32),
        "mask": np.ones((1, plan.region_count), bool),
    }
    with tf.io.TFRecordWriter(str(path / EXTRA_FOLDER / WARM_UP_FILE)) as writer:
        for name, function in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            inputs = {spec.name: examples[spec.name] for spec in function.input_signature}
            log.predict_log.request.CopyFrom(predict_request("", name, inputs))
            writer.write(log.SerializeToString())


def _feature_signatures(plan: Plan) -> dict[str, Traced]:
    def caption(regions: tf.Tensor, mask: tf.Tensor) -> Outputs:
        error = tf.where(tf.reduce_any(mask, axis=1), "", "The mask leaves no region.")
        mask = mask | (error != "")[:, None]
        return _blank_failures(_best(plan, {"regions": regions, "mask": mask}), error)

    return {"serving_default": traced(caption, *plan.feature_specs(batch_size=None))}


def _photo_signatures(plan: Plan, encoder: ImageEncoder) -> dict[str, Traced]:
    photos, styles = tf.TensorSpec([None], tf.string, "image_bytes"), tf.TensorSpec([None], tf.string, "style")

    def encode(image_bytes: tf.Tensor) -> tuple[Features, tf.Tensor]:
        pixels, error = decode_photos(image_bytes, encoder.image_size)
        return encoder.features(pixels), error

    shared_encode = traced(encode, photos)  # so that the backbone is in the file once

    def signature(describe: Callable[[Plan, Features], Outputs]) -> Traced:
        def serve(image_bytes: tf.Tensor) -> Outputs:
            features, error = shared_encode(image_bytes)
            return _blank_failures(describe(plan, features), error)

        return traced(serve, photos)

    def styled(image_bytes: tf.Tensor, style: tf.Tensor) -> Outputs:
        features, error = shared_encode(image_bytes)
        names = ["", *plan.model.schema.styles]
        matches = tf.strings.lower(style, "utf-8")[:, None] == tf.strings.lower(names, "utf-8")
        error = tf.where(tf.reduce_any(matches, 1), error, f"The style is not one of: {', '.join(names[1:])}.")
        styled_plan = replace(plan, options=replace(plan.options, **STYLED))
        return _blank_failures(_best(styled_plan, features | {"style": tf.argmax(matches, 1, tf.int32)}), error)

    signatures = {"serving_default": signature(_best), "n_best": signature(_n_best), "explain": signature(_explained)}
    return signatures | ({"styled": traced(styled, photos, styles)} if plan.model.schema.styles else {})


def _best(plan: Plan, features: Features) -> Outputs:
    found = plan.model.search(features, plan.options)
    return {
        "caption": _text(plan, found["tokens"][:, 0]),
        "score": found["scores"][:, 0],
        "confidence": found["confidence"][:, 0],
    }


def _n_best(plan: Plan, features: Features) -> Outputs:
    width = plan.options.beam
    found = plan.model.search(features, replace(plan.options, n_best=width))
    captions = _text(plan, tf.reshape(found["tokens"], [-1, found["tokens"].shape[2]]))
    return {
        "captions": tf.where(found["scores"] > NEVER / 2, tf.reshape(captions, [-1, width]), ""),
        "scores": found["scores"],
        "confidences": found["confidence"],
    }


def _explained(plan: Plan, features: Features) -> Outputs:
    attributes, schema = plan.model.attributes(features), plan.model.schema
    found = plan.model.search(features | {"attributes": attributes}, plan.options, notes=True)
    tokens = found["tokens"][:, 0]
    is_word = tf.sequence_mask(found["word_count"][:, 0], tokens.shape[1])
    probabilities, likeliest = tf.math.top_k(attributes, min(TOP_ATTRIBUTES, attributes.shape[1]))
    outputs = {
        "caption": _text(plan, tokens),
        "confidence": found["confidence"][:, 0],
        "words": schema.vocabulary.word_texts(tokens),  # [batch, steps]
        "attributes": tf.gather(plan.model.attribute_words, likeliest),
        "attribute_probabilities": probabilities,
    }
    if "attention" in found:
        boxes = tf.gather(features["boxes"], most_attended(found["attention"][:, 0]), batch_dims=1)
        outputs["boxes"] = boxes * tf.cast(is_word, tf.float32)[..., None]  # [batch, steps, 4]
    if "tags" in found:
        outputs["tags"] = tf.where(is_word, tf.gather(schema.tags, found["tags"][:, 0]), "")
    return outputs


def _text(plan: Plan, tokens: tf.Tensor) -> tf.Tensor:
    return as_strings(plan.model.schema.vocabulary.spell(tokens))


def _blank_failures(outputs: Outputs, error: tf.Tensor) -> Outputs:
    def blank(values: tf.Tensor) -> tf.Tensor:
        is_fine = tf.reshape(error == "", [-1] + [1] * (values.shape.rank - 1))
        return tf.where(is_fine, values, tf.zeros_like(values))

    return {name: blank(values) for name, values in outputs.items()} | {"error": error}
