"""Runs the caption graph in TensorFlow."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Decoder, Features
from keras_vscap.decoding.graph import Outputs, caption_graph
from keras_vscap.decoding.options import MAX_ROWS, Candidate, DecodingOptions
from keras_vscap.decoding.outputs import by_image, read_captions
from keras_vscap.decoding.request import Request, make_request, rows_of

KEPT_TRACES = 32  # a program may steer each photo in its own way


class Search:
    """A decoder's searches. Each set of options is traced once, and the latest are kept."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._traced = lru_cache(KEPT_TRACES)(self._trace)

    def __call__(
        self,
        features: Features,
        options: DecodingOptions,
        seed: tf.Tensor | None = None,
        *,
        notes: bool = False,
        edits: Request | None = None,
    ) -> Outputs:
        """The graph's outputs, with these options fixed in it."""
        request = self.request(options) | (edits or {})
        return caption_graph(self._decoder, features, request, options, seed=seed, notes=notes)

    def request(self, options: DecodingOptions) -> Request:
        with tf.init_scope():  # own names are read eagerly, even while a graph is traced
            return make_request(self._decoder.schema.language, options, self._decoder.encode_photo)

    def candidates(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        """Each image's captions, the best first."""
        search, at_once = self._traced(replace(options, seed=None), self._decoder.calibration)
        tag_names, captions = self._decoder.schema.tags, []
        for first in range(0, len(features["mask"]), at_once):
            some = {name: features[name][first : first + at_once] for name in ("regions", "mask")}
            outputs = tf.nest.map_structure(np.asarray, search(some, _seed(some, options)))
            captions += [read_captions(own, tag_names) for own in by_image(outputs)]
        return captions

    def _trace(self, options: DecodingOptions, calibration: Hashable) -> tuple[Callable[..., Outputs], int]:
        """The search, and how many images it may take at once. Both arguments are constants of its graph."""
        schema = self._decoder.schema
        request = self.request(options)

        def search(request: Request, features: Features, seed: tf.Tensor) -> Outputs:
            return caption_graph(self._decoder, features, request, options, seed=seed, notes=bool(schema.tags))

        # As a partial it counts as a new function, and TensorFlow does not warn of retracing.
        signature = [schema.feature_signature, tf.TensorSpec([2], tf.int32)]
        return tf.function(partial(search, request), signature, autograph=False), MAX_ROWS // rows_of(request, options)


def _seed(features: Features, options: DecodingOptions) -> np.ndarray:
    """The user's seed is mixed with the features, so that batches do not share their random numbers."""
    salt = np.asarray(features["regions"][0, 0], np.float32).view(np.uint32)
    entropy = None if options.seed is None else [options.seed, *salt]
    return np.random.default_rng(entropy).integers(2**31, size=2, dtype=np.int32)
