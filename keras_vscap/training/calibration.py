"""Fits a model's confidence to the pictures that it learnt from, and to its captions' scores."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from scipy import linalg, optimize, special

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.pairs import each_pair
from keras_vscap.decoding.confidence import Calibration, Domain, picture_vectors
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.metrics import Scorer
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch, Part, read_batches

logger = logging.getLogger(__name__)

Source: TypeAlias = CaptionDataset | tf.data.Dataset

STORED_PHOTOS, COSTLY_PHOTOS = 2000, 500  # the most that are read, and that are encoded or captioned
PARTS = 10
MIN_PHOTOS, MIN_SCORED = 5, 20

RANK, FOLDS = 128, 5
EDGE = 3.5  # standard deviations above the mean, in the logarithm of held-out photos' squared distances
EDGE_GROWTH = 0.18  # with the logarithm of the photos' count: a rougher fit sets others less far apart
LEAST_DEVIATION = 0.3  # which few photos would underestimate
LEAST_VARIANCE = 0.2  # of the vectors' mean square: an int8 backbone moves charts further than they differ
CLOSE_SHARE, CLOSE_EDGE = 0.97, 1.4  # a close edge holds this share of held-out photos, and so many usual distances
COVERED = 0.98  # with this share of its photos familiar already, a data set needs no domain of its own
REACH = 0.4  # the squared distance up to which a picture is like an example, against the variance of all regions

GOOD_SHARE = 0.5  # of the mean CIDEr
USUAL_CONFIDENCE = 0.78
PRIOR_WEIGHTS = np.array([2.0, 0.5])  # how firmly the slope and the usual confidence hold against the photos
LEAST_SLOPE = 0.2


class Judged(NamedTuple):
    """The model's own captions for some photos, each [photos]."""

    support: np.ndarray
    cider: np.ndarray | None  # None where the references are all alike, or no caption scores


def calibrated(model: keras.Model, sets: Sequence[Source], validation_data: Source | None) -> Calibration:
    """The model's calibration, now that it has also learnt from these data sets."""
    if not sets:
        raise InputError("calibrate needs the data that the model learnt from.")
    calibration, trained_on = model.calibration, []
    held_out = [] if validation_data is None else sample(model, validation_data, "val")
    for train, val in _samples(model, sets):
        calibration = _with_pictures(model, calibration, train, val)
        trained_on += train[:1]
        held_out += val
    if _count(held_out) >= MIN_SCORED:
        calibration = with_curve(calibration, *judge(model, held_out))
    elif (photos := held_out + trained_on) and not (model.rehearsal and model.calibration.domains):
        calibration = with_curve(calibration, judge(model, photos).support, cider=None)
    else:  # after rehearsal, the start's curve ranks better than one from photos that were learnt by heart
        calibration = replace(calibration, level=None)
    if not calibration.domains:
        logger.warning("The confidence is always 0, since it needs %d captioned photos to be fitted.", MIN_PHOTOS)
    elif calibration.level is None:
        logger.info("The confidence only ranks captions. To be a chance, it needs %d validation photos.", MIN_SCORED)
    else:
        logger.info("The confidence is the chance that a caption scores at least %.0f CIDEr.", calibration.level)
    return calibration


def with_pictures_of(model: keras.Model, data: CaptionDataset) -> Calibration:
    """The model's calibration, with the data set's pictures made familiar."""
    calibration = model.calibration
    for train, val in _samples(model, [data]):
        calibration = _with_pictures(model, calibration, train, val)
    return calibration


def _samples(model: keras.Model, sets: Sequence[Source]) -> Iterator[tuple[list[Batch], list[Batch]]]:
    for data in itertools.chain(*map(_unmixed, sets)):
        yield sample(model, data, "train"), sample(model, data, "val") if isinstance(data, CaptionDataset) else []


def _with_pictures(model: keras.Model, calibration: Calibration, train: list[Batch], val: list[Batch]) -> Calibration:
    if not train:
        return calibration
    if model.rehearsal and calibration.domains:
        _, deviation = model.detector.statistics(regions=2)
        return with_examples(calibration, np.concatenate(list(map(picture_vectors, train))), np.sum(deviation[1] ** 2))
    return with_domain(calibration, np.concatenate(list(map(picture_vectors, train + val))))


def sample(model: keras.Model, data: Source, split: str) -> list[Batch]:
    """The features and captions of some of a split's photos."""
    seen: set[str] = set()
    if isinstance(data, CaptionDataset):
        data = CaptionDataset.for_schema(data.manifest.folder, model.schema)
        seen = data.seen_by(model, split)
        most = STORED_PHOTOS if split == "train" and not data.reads_photos else COSTLY_PHOTOS
        batches = _all_along(data, split, most)
    elif isinstance(data, tf.data.Dataset):
        most, batches = COSTLY_PHOTOS, ({"pixels": pixels, "captions": texts} for pixels, texts in each_pair(data))
    else:
        raise InputError("calibrate takes a CaptionDataset, or a tf.data.Dataset of (pixels, captions).")
    kept: list[Batch] = []
    for batch in map(model.with_features, batches):
        is_wanted = batch["captions"].row_lengths().numpy() > 0
        if seen:
            is_wanted &= [image.decode() not in seen for image in batch["image"].numpy()]
        if len(rows := np.flatnonzero(is_wanted)):
            kept.append({name: tf.gather(batch[name], rows) for name in ("regions", "mask", "captions")})
        if _count(kept) >= most:
            break
    return kept


def judge(model: keras.Model, batches: Sequence[Batch]) -> Judged:
    """Captions as `vscap caption` does by default, and scores each caption against its references."""
    texts, support, references = [], [], []
    for batch in batches:
        written = [found[0].text for found in model.decode(batch, DecodingOptions())]
        support.append(model.support(batch, model.schema.vocabulary.encode(written).to_tensor()[:, None])[:, 0])
        references += [[text.decode(errors="replace") for text in group] for group in batch["captions"].to_list()]
        texts += written
    names = [f"{number:09}" for number in range(len(texts))]  # a report is sorted by name
    report = Scorer(dict(zip(names, references, strict=True))).score(dict(zip(names, texts, strict=True)))
    cider = report.measures["CIDEr"].per_image() if report.scores["CIDEr"] else None
    return Judged(np.concatenate(support), cider)


def with_domain(calibration: Calibration, vectors: np.ndarray) -> Calibration:
    """Makes pictures like these familiar too."""
    is_covered = calibration.domains and np.mean(calibration.familiarity(tf.constant(vectors)) > 0.5) >= COVERED
    if is_covered or len(vectors) < MIN_PHOTOS:
        return calibration
    missing = max(LEAST_VARIANCE * np.mean(vectors**2) - vectors.var(axis=0).mean(), 1e-9)
    blurred = vectors + np.random.default_rng(0).normal(0, missing**0.5, vectors.shape).astype(np.float32)

    folds = np.array_split(np.arange(len(vectors)), FOLDS)
    fits = [_gaussian(np.delete(blurred, fold, axis=0)) for fold in folds]

    def held_out(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([fit.squared_distances(rows[fold]) for fit, fold in zip(fits, folds, strict=True)])

    logs = np.log(held_out(blurred))
    deviations = EDGE + EDGE_GROWTH * np.log(min(1, len(vectors) / STORED_PHOTOS))
    edge = np.exp(logs.mean() + deviations * max(logs.std(), LEAST_DEVIATION))
    if calibration.has_forgotten:  # its user expects it to know everyday photos, and the usual edge takes many in
        edge = min(edge, max(np.quantile(held_out(vectors), CLOSE_SHARE), CLOSE_EDGE * np.exp(logs.mean())))
    domain = _gaussian(blurred)
    return replace(calibration, domains=(*calibration.domains, replace(domain, scale=float(domain.scale / edge))))


def with_examples(calibration: Calibration, vectors: np.ndarray, region_variance: float) -> Calibration:
    """Makes only the pictures near each of these familiar. A Gaussian of a few varied ones would take in all others."""
    if (calibration.familiarities(tf.constant(vectors))[:, 1:].numpy() > 0.5).any(axis=1).all():
        return calibration
    balls = Domain(
        vectors.astype(np.float16), np.zeros((0, vectors.shape[1]), np.float16), float(1 / (REACH * region_variance))
    )
    return replace(calibration, domains=(*calibration.domains, balls))


def with_curve(calibration: Calibration, support: np.ndarray, cider: np.ndarray | None) -> Calibration:
    """A logistic regression, drawn towards the usual curve. Without scores it is that curve, centred on `support`."""
    inputs = np.column_stack([support - support.mean(), np.ones(len(support))])
    weights = prior = np.array([Calibration.slope, special.logit(USUAL_CONFIDENCE)])
    level = None
    if cider is not None:
        level = float(GOOD_SHARE * cider.mean())
        signs = np.where(cider >= level, 1, -1)

        def loss(weights: np.ndarray) -> float:
            return PRIOR_WEIGHTS @ (weights - prior) ** 2 / 2 - special.log_expit(signs * (inputs @ weights)).sum()

        weights = optimize.minimize(loss, prior, bounds=[(LEAST_SLOPE, None), (None, None)]).x
    slope, bias = float(weights[0]), float(weights[1] - weights[0] * support.mean())
    return replace(calibration, slope=slope, bias=bias, level=level)


def _gaussian(vectors: np.ndarray) -> Domain:
    """Probabilistic PCA (Tipping and Bishop, 1999): the minor directions share one variance."""
    count, size = vectors.shape
    rank, mean = max(1, min(RANK, count // 4, size // 2)), vectors.mean(axis=0)
    covariance = (vectors - mean).T @ (vectors - mean) / count
    variances, directions = linalg.eigh(covariance, subset_by_index=[size - rank, size - 1])
    # The floor keeps every distance above zero after the axes are rounded.
    minor = max((covariance.trace() - variances.sum()) / max(1, size - rank), 2e-3 * variances[-1])
    axes = directions.T * np.sqrt(1 - minor / np.maximum(variances, minor))[:, None]
    return Domain(mean.astype(np.float16), axes.astype(np.float16), float(1 / minor))


def _unmixed(data: Source) -> list[Source]:
    """Sentences are left out: their vectors are not those of real photos, and they have no other references."""
    if not isinstance(data, CaptionDataset):
        return [data]
    return [CaptionDataset(each.manifest.folder) for each in data.sources if not each.manifest.is_text]


def _all_along(data: CaptionDataset, split: str, most: int) -> Iterator[Batch]:
    """A split's order may mean something, so a large one is read in several places."""
    if data.count(split) > most and not data.reads_photos:
        for number in range(PARTS):
            yield from read_batches(data.manifest, split, most // PARTS, dict, part=Part(number, PARTS)).take(1)
    elif data.count(split):
        yield from data.features(split)


def _count(batches: Sequence[Batch]) -> int:
    return sum(len(batch["mask"]) for batch in batches)
