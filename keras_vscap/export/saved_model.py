"""A SavedModel for TF Serving, with core ops only."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.graph import Outputs, caption_graph
from keras_vscap.decoding.keywords import keyword_count
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.export.photo_graph import decode_photos
from keras_vscap.export.plan import Plan, Traced, traced
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO
from keras_vscap.runtime.saved_model import DESCRIPTION_FILE, EXTRA_FOLDER, Inputs
from keras_vscap.runtime.serving import predict_request
from keras_vscap.text.spelling import as_strings
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.lite import save_graph
from keras_vscap.vision.regions import most_attended

TOP_ATTRIBUTES = 10
WARM_UP_FILE = "tf_serving_warmup_requests"


def write_saved_model(plan: Plan, path: Path) -> None:
    signatures = _photo_signatures(plan, plan.encoder) if plan.encoder else _feature_signatures(plan)
    save_graph(signatures, plan.variables, str(path))
    (path / EXTRA_FOLDER).mkdir()
    (path / DESCRIPTION_FILE).write_text(json.dumps(plan.description, indent=1))

    examples: Inputs = {
        "image_bytes": [EXAMPLE_PHOTO.read_bytes()],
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
        return _blank_failures(_in_styles(plan, features, tf.argmax(matches, 1, tf.int32)), error)

    signatures = {"serving_default": signature(_best), "n_best": signature(_n_best), "explain": signature(_explained)}
    return signatures | ({"styled": traced(styled, photos, styles)} if plan.model.schema.styles else {})


def _best(plan: Plan, features: Features) -> Outputs:
    return _as_served(plan.model.search(features, plan.options))


def _as_served(found: Outputs) -> Outputs:
    return {
        "caption": as_strings(found["text"][:, 0]),
        "score": found["score"][:, 0],
        "confidence": found["confidence"][:, 0],
        "keywords": as_strings(found["keywords"]),
    }


def _in_styles(plan: Plan, features: Features, styles: tf.Tensor) -> Outputs:
    """The photos of each style are searched together, under that style's own rules."""
    options = [DecodingOptions.of({**plan.given, "style": style}) for style in (None, *plan.model.schema.styles)]
    requests = list(map(plan.model.search.request, options))
    off = np.zeros((), np.int32)  # a rule that only other styles have

    def in_style(style: tf.Tensor) -> Outputs:
        request = {}
        for name in sorted(set().union(*requests)):
            tables = [each.get(name, off) for each in requests]
            is_shared = all(np.array_equal(table, tables[0]) for table in tables)
            request[name] = tables[0] if is_shared else tf.gather(np.stack(tables), style)
        rows = tf.cast(tf.where(styles == style), tf.int32)
        some = {name: tf.gather_nd(values, rows) for name, values in features.items()}
        return _as_served(caption_graph(plan.model, some, request, plan.options))

    def add_style(number: tf.Tensor, outputs: Outputs) -> tuple[tf.Tensor, Outputs]:
        rows, found = tf.where(styles == asked[number]), in_style(asked[number])
        return number + 1, {name: tf.tensor_scatter_nd_update(outputs[name], rows, found[name]) for name in outputs}

    asked, count = tf.unique(styles).y, tf.size(styles)
    blank = {"caption": tf.fill([count], ""), "score": tf.zeros([count]), "confidence": tf.zeros([count])}
    blank["keywords"] = tf.fill([count, keyword_count(plan.model.schema)], "")
    return tf.while_loop(lambda number, _: number < tf.size(asked), add_style, (0, blank))[1]


def _n_best(plan: Plan, features: Features) -> Outputs:
    found = plan.model.search(features, replace(plan.options, n_best=plan.options.beam))
    return {
        "captions": tf.where(found["is_found"], as_strings(found["text"]), ""),
        "scores": found["score"],
        "confidences": found["confidence"],
    }


def _explained(plan: Plan, features: Features) -> Outputs:
    found = plan.model.search(features, plan.options, notes=True)
    numbers = found["word_numbers"][:, 0]  # [batch, steps]
    steps = numbers.shape[1]
    is_in_word = numbers[:, None] == tf.range(1, steps + 1)[:, None]  # [batch, words, steps]
    is_word = tf.reduce_any(is_in_word, axis=2)
    first_tokens = tf.argmax(is_in_word, axis=2)
    texts = as_strings(tf.reshape(found["text"], [-1, steps, found["text"].shape[2] // steps]))
    probabilities, likeliest = tf.math.top_k(found["attributes"], min(TOP_ATTRIBUTES, plan.model.attribute_count))
    outputs = {
        "caption": as_strings(found["text"][:, 0]),
        "confidence": found["confidence"][:, 0],
        "words": tf.strings.strip(tf.strings.reduce_join(tf.where(is_in_word, texts[:, None], ""), axis=2)),
        "attributes": tf.gather(plan.model.attribute_words, likeliest),
        "attribute_probabilities": probabilities,
    }
    if "attention" in found:
        regions = tf.gather(most_attended(found["attention"][:, 0]), first_tokens, batch_dims=1)
        boxes = tf.gather(features["boxes"], regions, batch_dims=1)
        outputs["boxes"] = boxes * tf.cast(is_word, tf.float32)[..., None]  # [batch, words, 4]
    if "tags" in found:
        tags = tf.gather(found["tags"][:, 0], first_tokens, batch_dims=1)
        outputs["tags"] = tf.where(is_word, tf.gather(plan.model.schema.tags, tags), "")
    return outputs


def _blank_failures(outputs: Outputs, error: tf.Tensor) -> Outputs:
    def blank(values: tf.Tensor) -> tf.Tensor:
        is_fine = tf.reshape(error == "", [-1] + [1] * (values.shape.rank - 1))
        return tf.where(is_fine, values, tf.zeros_like(values))

    return {name: blank(values) for name, values in outputs.items()} | {"error": error}
