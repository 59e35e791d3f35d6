"""The attribute detector: noisy-OR multiple-instance learning over an image's regions."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import linear
from keras_vscap.cells.matmuls import LEAST_KERNEL, matmul
from keras_vscap.layers.normalization import Standardization, by_kind, region_normalization
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.pipeline import Batch

logger = logging.getLogger(__name__)

EPOCHS, LEARNING_RATE, DROPOUT = 2, 2.5e-3, 0.4
MOST_STEPS, BATCH_SIZES = 600, (32, 128)  # the least and the most images in a step
DRAWN_REGIONS = 8  # a step sees these, in place of all but the whole photo
BIAS_OFFSET = -1.5  # at first, since a word's evidence will raise its chance in a few regions
SAMPLE_BATCHES, VALIDATION_BATCHES = 16, 8  # the sample gives the first statistics
LEAST_CHANCE = 1e-6  # float32 cannot tell 1 − 1e-8 from 1


class AttributeDetector(keras.Layer):
    """Gives p_jw, the chance that region j shows word w: [images, regions, words], and 0 for an absent region.

    With `alike`, region 0 shares the other regions' statistics and weights.
    """

    def __init__(self, feature_size: int, word_count: int, *, alike: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if alike:
            self.normalize = region_normalization(self, feature_size)
        else:
            self.normalize = Standardization(feature_size, dtype="float32", name="standardization")
        head = partial(linear, self, feature_size, word_count, bias=True, kernel_initializer="zeros")
        self.evidence = head(name="evidence")
        self.whole = None if alike else head(name="whole_photo_evidence")
        self.built = True

    def call(self, regions: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return _chances(by_kind(self.whole, self.evidence, self.normalize(regions, training=False)), present)

    def probabilities(self, regions: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return _noisy_or(self(regions, present))

    def usual(self, present: tf.Tensor) -> tf.Tensor:
        """The probabilities for images whose regions are all average: [images, words]."""
        others = tf.reduce_sum(tf.cast(present[:, 1:], tf.float32), axis=1, keepdims=True)
        whole, other = (tf.sigmoid(-head.bias.value) for head in (self.whole or self.evidence, self.evidence))
        return 1 - whole * other**others

    def statistics(self, regions: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation that it expects of features, each [regions, size]."""
        shape = (1, regions, self.evidence.kernel.shape[0])
        at_zero, at_one = (self.normalize(tf.fill(shape, value), training=False)[0].numpy() for value in (0.0, 1.0))
        return at_zero / (at_zero - at_one), 1 / (at_one - at_zero)

    def adapt(self, whole: np.ndarray, others: np.ndarray) -> None:
        if self.whole is not None:
            self.normalize.adapt(whole, others)
        else:
            rows = np.concatenate([whole, others])
            self.normalize.moving_mean.assign(rows.mean(axis=0))
            self.normalize.moving_variance.assign(rows.var(axis=0))


def _chances(logits: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    return tf.sigmoid(logits) * tf.cast(present, logits.dtype)[..., None]


def _noisy_or(chances: tf.Tensor) -> tf.Tensor:
    """A_w = 1 − Π_j (1 − p_jw)"""
    return 1 - tf.reduce_prod(1 - chances, axis=1)


def noisy_or_gradient(used: tf.Tensor, logits: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """Of the cross-entropy between `used` and A, by each logit: p_jw (1 − used_w / A_w). It needs no logarithm."""
    chances = _chances(logits, present)
    return chances * (1 - used / tf.maximum(_noisy_or(chances), LEAST_CHANCE))[:, None]


def fit_detector(
    detector: AttributeDetector,
    words: Sequence[str],
    vocabulary: Vocabulary,
    train: tf.data.Dataset,
    val: tf.data.Dataset | None,
    bfloat16: bool = False,
    *,
    columns: Sequence[int] | None = None,
    steps: int | None = None,
    keeps_statistics: bool = False,
) -> None:
    """Fits on image-level labels. Few steps and dropout keep it honest on the training images.

    The weights start from where they are. With `columns`, `words` are some of the detector's, and the rest stay.
    """
    chosen, size = list(columns or range(len(words))), detector.evidence.kernel.shape[0]
    steps = min(steps or EPOCHS * len(train), MOST_STEPS)
    stream = iter(train.repeat().take(steps))
    sample = list(itertools.islice(stream, SAMPLE_BATCHES))
    whole = np.concatenate([batch["regions"][:, 0] for batch in sample])
    others = np.concatenate([batch["regions"].numpy()[:, 1:][batch["mask"].numpy()[:, 1:]] for batch in sample])
    if not keeps_statistics:
        detector.adapt(whole, others)

    # Each word starts as likely as it is in the sample, which leaves the few steps for what the regions show.
    counts = sum(_used(batch, words, vocabulary).sum(axis=0) for batch in sample)
    heads = ({detector.whole: len(whole)} if detector.whole else {}) | {detector.evidence: len(whole) + len(others)}
    fitted = [
        [
            keras.Variable(head.kernel.numpy()[:, chosen], dtype="float32"),
            keras.Variable(np.log((counts + 0.5) / regions) + BIAS_OFFSET, dtype="float32"),
        ]
        for head, regions in heads.items()
    ]
    weights = list(itertools.chain(*fitted))
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(LEARNING_RATE, steps))
    optimizer.build(weights)
    seeds = keras.random.SeedGenerator()
    factors = "bfloat16" if bfloat16 and size * len(words) >= LEAST_KERNEL else "float32"
    signature = [train.element_spec["regions"], train.element_spec["mask"], tf.TensorSpec([None, len(words)])]

    @tf.function(input_signature=signature, autograph=False)
    def step(regions: tf.Tensor, present: tf.Tensor, used: tf.Tensor) -> None:
        drawn, log_weights = _draw_regions(tf.shape(present)[1], seeds)
        regions = keras.random.dropout(detector.normalize(tf.gather(regions, drawn, axis=1)), DROPOUT, seed=seeds)
        parts = [regions[:, :1], regions[:, 1:]] if detector.whole else [regions]
        rows = [tf.cast(tf.reshape(part, [-1, size]), factors) for part in parts]
        logits = [
            tf.reshape(
                tf.nn.bias_add(matmul(part_rows, tf.cast(kernel, factors), "float32"), bias),
                [*keras.ops.shape(part)[:2], len(words)],
            )
            for part, part_rows, (kernel, bias) in zip(parts, rows, fitted, strict=True)
        ]
        present = tf.gather(present, drawn, axis=1)
        slopes = noisy_or_gradient(used, tf.concat(logits, axis=1) + log_weights[:, None], present)
        gradients = []
        for part_rows, own in zip(rows, tf.split(slopes, [tf.shape(part)[1] for part in parts], axis=1), strict=True):
            own = tf.reshape(own, [-1, len(words)])
            by_kernel = matmul(part_rows, tf.cast(own, factors), "float32", partial(tf.matmul, transpose_a=True))
            gradients += [by_kernel, tf.reduce_sum(own, axis=0)]
        optimizer.apply(gradients)

    for batch in itertools.chain(sample, stream):
        step(batch["regions"], batch["mask"], _used(batch, words, vocabulary))
    for kept, new in zip(itertools.chain(*(head.weights for head in heads)), weights, strict=True):
        values = kept.numpy()
        values[..., chosen] = new.numpy()
        kept.assign(values)
    if val is not None:
        seen, unseen = (
            precision_at_5(detector, words, vocabulary, part) for part in (sample, val.take(VALIDATION_BATCHES))
        )
        logger.info("Attribute precision at 5: %.2f on training photos, %.2f on validation.", seen, unseen)


def detector_batch_size(images: int) -> int:
    return int(np.clip(EPOCHS * images / MOST_STEPS, *BATCH_SIZES))


def _draw_regions(count: tf.Tensor, seeds: keras.random.SeedGenerator) -> tuple[tf.Tensor, tf.Tensor]:
    """Region 0 and a few others, with the logarithm of how many regions each stands for."""
    others = 1 + tf.argsort(keras.random.uniform([count - 1], seed=seeds))[:DRAWN_REGIONS]
    weight = tf.cast((count - 1) / tf.size(others), tf.float32)
    return tf.pad(others, [[1, 0]]), tf.pad(tf.fill(tf.shape(others), tf.math.log(weight)), [[1, 0]])


def precision_at_5(
    detector: AttributeDetector, words: Sequence[str], vocabulary: Vocabulary, batches: Iterable[Batch]
) -> float:
    """The share of each image's five likeliest words that its captions use."""
    hits = []
    for batch in batches:
        likely = detector.probabilities(batch["regions"], batch["mask"])
        likeliest = tf.math.top_k(likely, min(5, len(words))).indices.numpy()
        hits.append(np.take_along_axis(_used(batch, words, vocabulary), likeliest, axis=1))
    return float(np.concatenate(hits).mean())


def _used(batch: Batch, words: Sequence[str], vocabulary: Vocabulary) -> np.ndarray:
    """1 for the words in each image's captions: [images, words]."""
    ids = vocabulary.word_ids(batch["captions"].numpy()).reshape(len(batch["captions"]), -1)
    used = np.zeros((len(ids), len(vocabulary) + 1), np.float32)  # the last column takes all higher ids
    np.put_along_axis(used, np.minimum(ids, len(vocabulary)), 1, axis=1)
    return used[:, [vocabulary.ids[word] for word in words]]
