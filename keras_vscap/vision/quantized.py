"""An image encoder with int8 weights, which takes less than half the time on a CPU."""

import logging
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from keras_vscap.utils.cache import converted
from keras_vscap.utils.interpreters import Interpreters
from keras_vscap.vision.encoder import ImageEncoder, kept_regions
from keras_vscap.vision.lite import to_tflite
from tfrecords_tools.records import Regions

logger = logging.getLogger(__name__)


def convert_encoder(encoder: ImageEncoder) -> bytes:
    """A TFLite model from one photo's `pixels` to its `regions`, `boxes` and `mask`."""
    logger.info("Converting %s to int8, which is done once.", encoder.description.backbone)
    pixels = tf.TensorSpec([1, encoder.image_size, encoder.image_size, 3], tf.uint8, "pixels")
    features = tf.function(lambda pixels: encoder.features(pixels), [pixels], autograph=False)
    return to_tflite(features, encoder.variables, "int8")


class QuantizedEncoder:
    """For encoding a large training split. It converts on first use, unless the cache has the file."""

    batch_size = 1

    def __init__(self, encoder: ImageEncoder) -> None:
        self._encoder, self.image_size = encoder, encoder.image_size
        self.description = replace(encoder.description, identity=f"{encoder.description.identity}-int8")
        self._lock = threading.Lock()
        self._run: Interpreters | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """A worker has interpreters of its own."""
        return type(self), (self._encoder,)

    def __call__(self, pixels: np.ndarray) -> list[Regions]:
        with self._lock:
            if self._run is None:
                convert = partial(convert_encoder, self._encoder)
                self._run = Interpreters(converted("encoder", self._encoder.description.identity, convert))
        return kept_regions(self._run(pixels=pixels))
