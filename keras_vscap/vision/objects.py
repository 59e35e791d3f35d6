"""Regions that lie on detected objects."""

from typing import NamedTuple

import tensorflow as tf

from keras_vscap.vision.detr import load_detr
from keras_vscap.vision.weights import Pretrained
from tfrecords_tools.errors import InputError

DETECTOR_SIZE = 320  # DETR was trained on larger pictures than the backbones, and misses much at theirs
LEAST_CONFIDENCE = 0.3


class Detections(NamedTuple):
    """The most confident first."""

    boxes: tf.Tensor  # [images, k, 4]
    confidences: tf.Tensor  # [images, k]
    classes: tf.Tensor  # [images, k]: keys of `class_names`


class DetectedObjects:
    """Proposes the boxes of up to `most` objects."""

    def __init__(self, pretrained: Pretrained, most: int) -> None:
        self._network, self._most = load_detr(pretrained, DETECTOR_SIZE), most
        if most > (queries := self._network.outputs[0].shape[1]):
            raise InputError(f"{pretrained.name} finds at most {queries} objects, not {most}.")
        self.variables = self._network.variables
        self.class_names = {int(number): name for number, name in pretrained.config["id2label"].items()}
        self.origin = {"detector": pretrained.name, "detector_revision": pretrained.revision}
        self.description = {
            "kind": "boxes",
            "most": most,
            "checksum": pretrained.checksum,
            "image_size": DETECTOR_SIZE,
            "least_confidence": LEAST_CONFIDENCE,
        }

    def detect(self, pixels: tf.Tensor) -> Detections:
        logits, boxes = self._network(tf.image.resize(pixels, [DETECTOR_SIZE, DETECTOR_SIZE]))
        chances = tf.nn.softmax(logits)[..., :-1]
        confidences, queries = tf.math.top_k(tf.reduce_max(chances, axis=2), self._most)
        # A product picks the rows, since a batched gather is not among every export format's ops.
        picked = tf.cast(queries[..., None] == tf.range(boxes.shape[1]), tf.float32)
        centres, sizes = tf.split(picked @ boxes, 2, axis=2)
        corners = tf.clip_by_value(tf.concat([centres - sizes / 2, centres + sizes / 2], axis=2), 0, 1)
        return Detections(corners, confidences, tf.argmax(picked @ chances, 2, tf.int32))

    def __call__(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found = self.detect(pixels)
        return found.boxes, found.confidences > LEAST_CONFIDENCE
