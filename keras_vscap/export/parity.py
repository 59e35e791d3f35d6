"""Checks an export, in its own runtime, against the Keras model."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import Candidate
from keras_vscap.export.plan import Plan
from keras_vscap.runtime.exported import ExportedCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import Photo, load_photo
from tfrecords_tools.records import Regions, as_batch

# Rounding can tip a near tie, and fewer bits tip more. Then the other caption must be about as likely.
LEAST_AGREEMENT = {"float32": 0.75, "float16": 0.5, "int8": 0.2}
MOST_LOSS = 0.3  # of log-probability for each token, on the median photo
MOST_CONFIDENCE_GAP = 0.1  # on average


class Parity(NamedTuple):
    same: int
    tried: int
    milliseconds: float  # the median call


def check_parity(plan: Plan, exported: ExportedCaptioner, photos: Sequence[Photo]) -> Parity:
    calls: list[Callable[[], Candidate]]
    if (encoder := plan.encoder) is not None:
        images = [encoder(load_photo(photo, encoder.image_size)[None])[0] for photo in photos]
        calls = [partial(_best, exported, photo) for photo in photos]
    else:
        shape = (len(photos), plan.region_count, plan.model.schema.feature_size)
        vectors = np.random.default_rng(0).normal(size=shape).astype(np.float16)
        mask = np.ones((1, plan.region_count), bool)
        images = [Regions(one, np.zeros((len(one), 4))) for one in vectors]
        calls = [partial(exported.run, regions=one[None].astype(np.float32), mask=mask) for one in vectors]
    features = as_batch(images)
    ours = [candidates[0] for candidates in plan.model.decode(features, plan.options)]

    theirs, seconds = [], []
    for call in calls:
        started = time.perf_counter()
        theirs.append(call())
        seconds.append(time.perf_counter() - started)

    pairs = list(zip(ours, theirs, strict=True))
    differing = [(one.text, other.text) for one, other in pairs if one.text != other.text]
    same = len(ours) - len(differing)
    if differing and (
        same < round(LEAST_AGREEMENT[plan.weights] * len(ours))
        or np.median(_likelihoods(plan, features, ours) - _likelihoods(plan, features, theirs)) > MOST_LOSS
    ):
        raise InputError(
            f"The export disagrees with the model on {len(differing)} of {len(ours)} photos, so it was not kept: "
            f"{differing[0][1]!r} for {differing[0][0]!r}. Try weights with more bits."
        )
    gap = np.mean([abs((one.confidence or 0) - (other.confidence or 0)) for one, other in pairs])
    if not gap <= MOST_CONFIDENCE_GAP:
        raise InputError(
            f"The export's confidence is {gap:.2f} from the model's, so it was not kept. Try weights with more bits."
        )
    return Parity(same, len(ours), 1000 * float(np.median(seconds)))


def _best(exported: ExportedCaptioner, photo: Photo) -> Candidate:
    (found,) = exported.candidates([photo])
    if isinstance(found, InputError):
        raise found
    return found[0]


def _likelihoods(plan: Plan, features: Features, captions: list[Candidate]) -> np.ndarray:
    """The Keras model's log-probability of each caption, for each token."""
    tokens = plan.model.schema.vocabulary.encode([caption.text for caption in captions])
    styles = tf.fill([len(captions), 1], plan.model.schema.language.style_id(plan.options.style))
    scores = plan.model(features | {"captions": tokens.to_tensor()[:, None], "styles": styles})
    return scores.numpy()[:, 0] / tokens.row_lengths().numpy()
