"""From a decoder and features to captions: in the graph, and as text."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.beam import Hypotheses, beam_search
from keras_vscap.decoding.contract import Decoder, Features
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.found import read_candidates
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.rules import NEVER
from keras_vscap.decoding.sampling import roll_out, sampler
from keras_vscap.decoding.steering import MAX_ROWS, rules_for

Found = dict[str, tf.Tensor]

KEPT_TRACES = 32  # a program may steer each photo in its own way


class Search:
    """A decoder's searches. Each set of options is traced once, and the latest are kept."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._traced = lru_cache(KEPT_TRACES)(self._trace)

    def __call__(
        self, features: Features, options: DecodingOptions, seed: tf.Tensor | None = None, *, notes: bool = False
    ) -> Found:
        """Decodes in the graph: `tokens` [images, n_best, steps] and `scores` and `confidence` [images, n_best].

        With `notes`, also each word's `attention` and `tags` where the model has them, and the `word_count`.
        `features` may bring each image's `style` id and `attributes`.
        """
        decoder = self._decoder
        features = decoder.with_attributes(features)  # once, for both the context and the confidence
        context = decoder.context(features)
        style = features.get("style", tf.fill([context.images], decoder.schema.style_id(options.style)))
        styles = tf.repeat(style[:, None], options.n_best, axis=1)
        if options.sample:
            found = Hypotheses(roll_out(decoder, context, styles, sampler(seed, options), options).tokens, None)
        else:
            found = beam_search(decoder, context, style, options)
        results = found._asdict()
        if notes or options.sample:
            forced = teacher_force(decoder, context, found.tokens, styles)
        if options.sample:
            results["scores"] = forced.log_probabilities(found.tokens)
        if "regions" in features:  # a family of one's own may read other keys
            results["confidence"] = decoder.confidence(features, found.tokens)
        if not notes:
            return results

        rows = tf.reshape(found.tokens, [-1, found.tokens.shape[2]])
        starts = tf.reshape(decoder.schema.vocabulary.word_starts(rows), tf.shape(found.tokens))
        first_tokens = tf.argsort(starts, direction="DESCENDING", stable=True)  # a word's notes are its first token's
        by_token = {"attention": tf.cast(forced.notes["attention"], tf.float32)} if "attention" in forced.notes else {}
        if (tag_logits := decoder.tag_logits(forced.notes)) is not None:
            by_token["tags"] = tf.argmax(tag_logits, 1, tf.int32)
        for name, values in by_token.items():
            results[name] = tf.gather(forced.unpack(values, found.tokens), first_tokens, batch_dims=2)
        return results | {"word_count": tf.reduce_sum(starts, axis=2)}

    def spelled(self, features: Features, options: DecodingOptions, seed: tf.Tensor | None = None) -> Found:
        """Adds each caption's `text`, and whether a caption `filled` its place: all that `read_candidates` takes."""
        schema = self._decoder.schema
        found = self(features, options, seed, notes=bool(schema.tags))
        text = schema.vocabulary.spell(tf.reshape(found["tokens"], [-1, found["tokens"].shape[2]]))
        text = tf.reshape(text, [-1, options.n_best, text.shape[1]])
        return found | {"text": text, "filled": found["scores"] > NEVER / 2}

    def candidates(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        """Each image's captions, the best first."""
        search, at_once = self._traced(replace(options, seed=None), self._decoder.calibration)
        captions = []
        for first in range(0, len(features["mask"]), at_once):
            some = {name: features[name][first : first + at_once] for name in ("regions", "mask")}
            found = tf.nest.map_structure(np.asarray, search(some, _seed(some, options)))
            captions += read_candidates(found, self._decoder.schema.tags)
        return captions

    def _trace(self, options: DecodingOptions, calibration: Hashable) -> tuple[Callable[..., Found], int]:
        """The search, and how many images it may take at once. Both arguments are constants of its graph."""
        schema = self._decoder.schema
        schema.style_id(options.style)
        rows = rules_for(schema.vocabulary, options).beams * options.width

        def search(options: DecodingOptions, features: Features, seed: tf.Tensor) -> Found:
            return self.spelled(features, options, seed)

        # As a partial it counts as a new function, and TensorFlow does not warn of retracing.
        signature = [schema.feature_signature, tf.TensorSpec([2], tf.int32)]
        return tf.function(partial(search, options), signature, autograph=False), MAX_ROWS // rows


def _seed(features: Features, options: DecodingOptions) -> np.ndarray:
    """The user's seed is mixed with the features, so that batches do not share their random numbers."""
    salt = np.asarray(features["regions"][0, 0], np.float32).view(np.uint32)
    entropy = None if options.seed is None else [options.seed, *salt]
    return np.random.default_rng(entropy).integers(2**31, size=2, dtype=np.int32)
