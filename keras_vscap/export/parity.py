"""Checks an export, in its own runtime, against the Keras model."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Features
from keras_vscap.export.plan import Plan
from keras_vscap.runtime.exported import ExportedCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import Photo, load_photo
from tfrecords_tools.records import Regions, as_batch

# Rounding can tip a near tie, and fewer bits tip more. Then the other caption must be about as likely.
LEAST_AGREEMENT = {"float32": 0.75, "float16": 0.5, "int8": 0.0}
MOST_LOSS = 0.3  # of log-probability for each token, on average


class Parity(NamedTuple):
    same: int
    tried: int
    milliseconds: float  # the median call


def check_parity(plan: Plan, exported: ExportedCaptioner, photos: Sequence[Photo]) -> Parity:
    calls: list[Callable[[], list[str]]]
    if (encoder := plan.encoder) is not None:
        images = [encoder(load_photo(photo, encoder.image_size)[None])[0] for photo in photos]
        calls = [partial(exported.caption, [photo]) for photo in photos]
    else:
        shape = (len(photos), plan.region_count, plan.model.schema.feature_size)
        vectors = np.random.default_rng(0).normal(size=shape).astype(np.float16)
        images = [Regions(one, np.zeros((len(one), 4))) for one in vectors]
        calls = [partial(exported.caption_features, one[None]) for one in vectors]
    features = as_batch(images)
    ours = [candidates[0].text for candidates in plan.model.decode(features, plan.options)]

    theirs, seconds = [], []
    for call in calls:
        started = time.perf_counter()
        theirs += call()
        seconds.append(time.perf_counter() - started)

    differing = [(one, other) for one, other in zip(ours, theirs, strict=True) if one != other]
    same = len(ours) - len(differing)
    if differing and (
        same < LEAST_AGREEMENT[plan.weights] * len(ours)
        or np.mean(_likelihoods(plan, features, ours) - _likelihoods(plan, features, theirs)) > MOST_LOSS
    ):
        raise InputError(
            f"The export disagrees with the model on {len(differing)} of {len(ours)} pictures, so it was not kept: "
            f"{differing[0][1]!r} for {differing[0][0]!r}. Try weights with more bits."
        )
    return Parity(same, len(ours), 1000 * float(np.median(seconds)))


def _likelihoods(plan: Plan, features: Features, captions: list[str]) -> np.ndarray:
    """The Keras model's log-probability of each caption, for each token."""
    tokens = plan.model.schema.vocabulary.encode(captions)
    styles = tf.fill([len(captions), 1], plan.model.schema.style_id(plan.options.style))
    scores = plan.model(features | {"captions": tokens.to_tensor()[:, None], "styles": styles})
    return scores.numpy()[:, 0] / tokens.row_lengths().numpy()
