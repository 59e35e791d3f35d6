"""An image encoder with int8 weights, which takes less than half the time on a CPU."""

import logging
import threading
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from keras_vscap.utils.cache import converted
from keras_vscap.utils.interpreters import Interpreters, useful_threads
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.lite import to_tflite
from tfrecords_tools.records import Regions, kept_regions

if TYPE_CHECKING:
    from keras_vscap.vision.encoder import ImageEncoder

logger = logging.getLogger(__name__)


def convert_encoder(encoder: "ImageEncoder") -> bytes:
    """A TFLite model from one photo's `pixels` to its `regions`, `boxes` and `mask`."""
    logger.info("Converting %s to int8, which is done once.", encoder.description.backbone)
    pixels = tf.TensorSpec([1, encoder.image_size, encoder.image_size, 3], tf.uint8, "pixels")
    features = tf.function(lambda pixels: encoder.features(pixels), [pixels], autograph=False)
    return to_tflite(features, encoder.variables, "int8")


class QuantizedEncoder:
    """Encodes photos for a data set with the file that `caption` runs. It converts only if no cache has that file.

    Args:
        original: The description of the float32 encoder.
        loaded: That encoder, if it is at hand. Otherwise it is loaded only to be converted.
    """

    batch_size = 1

    def __init__(self, original: EncoderDescription, loaded: "ImageEncoder | None" = None) -> None:
        self._original, self._loaded = original, loaded
        self.description = replace(original, identity=f"{original.identity}-int8")
        self.image_size, self.threads = original.image_size or 0, useful_threads()
        self._lock = threading.Lock()
        self._run: Interpreters | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """A worker has interpreters of its own."""
        return type(self), (self._original, self._loaded)

    def __call__(self, pixels: np.ndarray) -> list[Regions]:
        with self._lock:
            if self._run is None:
                self._run = Interpreters(converted("encoder", self._original.identity, self._convert))
        return kept_regions(self._run(pixels=pixels))

    def _convert(self) -> bytes:
        from keras_vscap.vision.encoder import ImageEncoder  # KerasHub is slow to import

        return convert_encoder(self._loaded or ImageEncoder.from_description(self._original))
