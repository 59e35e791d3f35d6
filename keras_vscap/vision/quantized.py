"""An image encoder with int8 weights, for encoding a large training split on a CPU."""

import threading
from dataclasses import replace

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, SignatureRunner

from keras_vscap.vision.encoder import ImageEncoder, kept_regions
from keras_vscap.vision.lite import to_tflite
from tfrecords_tools.records import Regions


class QuantizedEncoder:
    """Converts on first use. Each calling thread has an interpreter of its own, which beats sharing the cores."""

    batch_size = 1

    def __init__(self, encoder: ImageEncoder) -> None:
        self._encoder, self.image_size = encoder, encoder.image_size
        self.description = replace(encoder.description, identity=f"{encoder.description.identity}-int8")
        self._lock, self._model = threading.Lock(), b""
        self._idle: list[SignatureRunner] = []

    def __reduce__(self) -> tuple[object, ...]:
        """A worker converts a copy of its own."""
        return type(self), (self._encoder,)

    def __call__(self, pixels: np.ndarray) -> list[Regions]:
        with self._lock:
            self._model = self._model or self._convert()
            run = self._idle.pop() if self._idle else self._runner()
        try:
            return kept_regions(run(pixels=pixels))
        finally:
            self._idle.append(run)

    def _runner(self) -> SignatureRunner:
        return Interpreter(model_content=self._model, num_threads=1).get_signature_runner()

    def _convert(self) -> bytes:
        pixels = tf.TensorSpec([1, self.image_size, self.image_size, 3], tf.uint8, "pixels")
        features = tf.function(lambda pixels: self._encoder.features(pixels), [pixels], autograph=False)
        return to_tflite(features, self._encoder.variables, "int8")
