"""Rewards for self-critical training, as tensor operations on word ids.

A caption is its word ids, then the end token (which counts as a word), then zeros. A candidate may also be a
prefix with no end token. An image with fewer references than the others has rows of zeros.
"""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.pairs import each_pair
from keras_vscap.metrics.bleu import SMOOTH_ABOVE, SMOOTH_BELOW
from keras_vscap.metrics.chair import objects_among
from keras_vscap.metrics.cider import IDF, LENGTH_SIGMA, SCALE
from keras_vscap.metrics.graph_ngrams import GraphNgrams, ReferenceCounts
from keras_vscap.metrics.ngrams import MAX_ORDER, PADDING, Ngrams
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.utils.storing import Storable
from tfrecords_tools.errors import InputError

# Candidates, int32 [images, samples, length], to their rewards, float32 [images, samples].
RewardFn = Callable[[tf.Tensor], tf.Tensor]

ENOUGH_REFERENCES = 5
STOCK_PHRASES = ("on top of", "close up", "next to each other", "in front of a building")
IDF_TYPES = {"keys": "<i8", "weights": "<f4"}  # in a model file


class Reward(Protocol):
    def against(self, references: tf.Tensor) -> RewardFn:
        """Does the work on int32 [images, references, length] once, for any number of calls to the result."""


@keras.saving.register_keras_serializable("keras_vscap")
class CiderD:
    """CIDEr-D on pycocoevalcap's scale, where a good caption gets about 1.

    Args:
        batches: The training references, with every image once, by which n-grams are weighed. They are
            `data.reference_ids()` or, with a `vocabulary`, a data set of (pixels, captions).
        vocabulary: `model.schema.vocabulary`, for captions that are strings.

    Example:
        ```python
        reward = CiderD(data.reference_ids())
        reward = CiderD(pairs, model.schema.vocabulary)
        ```
    """

    def __init__(self, batches: Iterable[tf.Tensor | np.ndarray] | IDF, vocabulary: Vocabulary | None = None) -> None:
        if vocabulary is not None:
            batches = (vocabulary.words(vocabulary.encode_groups(groups)) for _, groups in each_pair(batches))
        self._idf = idf = batches if isinstance(batches, IDF) else _count_idf(batches)
        if not idf.tells_images_apart:
            raise InputError(
                "The CIDEr-D reward would always be 0, since it weighs words by how few images use them. "
                "Train on two or more images with different captions, or use the BLEU reward."
            )
        # The table must exist outside any graph that is being traced, and cannot be empty.
        with tf.init_scope():
            entries = tf.lookup.KeyValueTensorInitializer(
                np.append(idf.keys, PADDING), np.append(idf.weights**2, 0).astype(np.float32)
            )
            self._squared_weights = tf.lookup.StaticHashTable(entries, default_value=idf.default**2)

    def get_config(self) -> dict[str, Any]:
        packed = {name: getattr(self._idf, name).astype(dtype).tobytes() for name, dtype in IDF_TYPES.items()}
        return {name: base64.b64encode(raw).decode() for name, raw in packed.items()} | {"default": self._idf.default}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        keys, weights = (np.frombuffer(base64.b64decode(config[name]), dtype) for name, dtype in IDF_TYPES.items())
        return cls(IDF(keys, weights, config["default"], tells_images_apart=True))

    def against(self, references: tf.Tensor) -> RewardFn:
        theirs = GraphNgrams.count(references)
        counts = ReferenceCounts(theirs)
        their_norms = _norms(theirs, self._squared_weights.lookup(theirs.keys))
        their_norms = tf.transpose(their_norms, [0, 2, 1])[:, None]  # [images, 1, orders, references]
        present = tf.reduce_sum(tf.sign(theirs.lengths), axis=1)

        def reward_fn(candidates: tf.Tensor) -> tf.Tensor:
            ours = GraphNgrams.count(candidates)
            squared_weights = self._squared_weights.lookup(ours.keys)
            their_counts = counts.of(ours)  # [rows, references]
            clipped = tf.minimum(ours.counts[:, None], their_counts) * their_counts
            products = ours.totals(clipped * squared_weights[:, None])  # [images, samples, orders, references]
            norms = _norms(ours, squared_weights)[..., None] * their_norms
            similarities = tf.reduce_mean(tf.math.divide_no_nan(products, norms), axis=2)

            gaps = ours.lengths[:, :, None] - theirs.lengths[:, None]  # [images, samples, references]
            scores = similarities * tf.exp(-tf.square(gaps) / (2 * LENGTH_SIGMA**2))
            return SCALE * tf.math.divide_no_nan(tf.reduce_sum(scores, axis=2), present[:, None])

        return reward_fn


@keras.saving.register_keras_serializable("keras_vscap")
class Bleu(Storable):
    """Sentence BLEU from 0 to 1, smoothed as pycocoevalcap's score for one image is.

    Args:
        order: The longest n-grams that count, from 1 to 4.

    Example:
        ```python
        model.compile(keras.optimizers.Adam(1e-4), objective=SelfCritical(Bleu(order=2)))
        ```
    """

    def __init__(self, order: int = MAX_ORDER) -> None:
        if not 1 <= order <= MAX_ORDER:
            raise InputError(f"BLEU has no order {order}. Choose one from 1 to {MAX_ORDER}.")
        self.order = order

    def against(self, references: tf.Tensor) -> RewardFn:
        theirs = GraphNgrams.count(references)
        counts = ReferenceCounts(theirs)
        their_lengths = tf.where(theirs.lengths > 0, theirs.lengths, np.inf)[:, None]  # absent ones are far

        def reward_fn(candidates: tf.Tensor) -> tf.Tensor:
            ours = GraphNgrams.count(candidates)
            clipped = tf.minimum(ours.counts, tf.reduce_max(counts.of(ours), axis=1))
            matched = ours.totals(clipped)[..., : self.order]  # [images, samples, orders]
            proposed = tf.nn.relu(ours.lengths[..., None] - tf.range(self.order, dtype=tf.float32))
            # In logarithms, since four smoothed zeros multiply to less than float32 holds.
            log_precisions = tf.math.log((matched + SMOOTH_ABOVE) / (proposed + SMOOTH_BELOW))

            distances = tf.abs(their_lengths - ours.lengths[..., None])
            nearest = distances == tf.reduce_min(distances, axis=2, keepdims=True)
            closest_length = tf.reduce_min(tf.where(nearest, their_lengths, np.inf), axis=2)
            log_brevity = tf.minimum(0.0, 1 - closest_length / (ours.lengths + SMOOTH_ABOVE))
            return tf.exp(tf.reduce_mean(log_precisions, axis=2) + log_brevity)

        return reward_fn


@keras.saving.register_keras_serializable("keras_vscap")
class Grounded(Storable):
    """−1 for each of COCO's objects that an English caption names and its references do not.

    Fewer references leave more of a photo's objects unnamed, so with under five the penalty shrinks in step.

    Args:
        ids: Each word's id, which is `vocabulary.ids`.

    Example:
        ```python
        reward = Mix([(1.0, CiderD(data.reference_ids())), (0.5, Grounded(data.schema.vocabulary.ids))])
        ```
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = dict(ids)

    def against(self, references: tf.Tensor) -> RewardFn:
        words = {number: word for word, number in self.ids.items()}

        def objects(caption: list[int]) -> set[str]:
            return objects_among([words.get(number, "?") for number in caption if number != PADDING])

        def invented(candidates: np.ndarray, references: np.ndarray) -> np.ndarray:
            present = [set().union(*map(objects, theirs)) for theirs in references.tolist()]
            by_image = zip(candidates.tolist(), present, strict=True)
            counts = [[len(objects(caption) - there) for caption in ours] for ours, there in by_image]
            trust = np.minimum(references.any(axis=2).sum(axis=1, keepdims=True) / ENOUGH_REFERENCES, 1)
            return (trust * counts).astype(np.float32)

        def reward_fn(candidates: tf.Tensor) -> tf.Tensor:
            counts = tf.numpy_function(invented, [candidates, references], tf.float32, stateful=False)
            return -tf.ensure_shape(counts, candidates.shape[:2])

        return reward_fn


@keras.saving.register_keras_serializable("keras_vscap")
class Unstocked(Storable):
    """−1 for each stock phrase, such as "on top of", that an English caption has and its references do not.

    CIDEr-D pays for these whatever the photo shows, so SCST learns to pad captions with them.

    Args:
        ids: Each word's id, which is `vocabulary.ids`.

    Example:
        ```python
        reward = Mix([(1.0, CiderD(data.reference_ids())), (0.2, Unstocked(data.schema.vocabulary.ids))])
        ```
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = dict(ids)

    def against(self, references: tf.Tensor) -> RewardFn:
        phrases = [[self.ids.get(word, -1) for word in phrase.split()] for phrase in STOCK_PHRASES]

        def has_phrases(captions: tf.Tensor) -> tf.Tensor:  # [images, captions, phrases]
            padded = tf.pad(captions, [[0, 0], [0, 0], [0, max(map(len, phrases))]])
            runs = [tf.signal.frame(padded, len(phrase), 1) == phrase for phrase in phrases]
            return tf.stack([tf.reduce_any(tf.reduce_all(matches, axis=3), axis=2) for matches in runs], axis=2)

        is_earned = tf.reduce_any(has_phrases(references), axis=1, keepdims=True)
        return lambda candidates: -tf.reduce_sum(tf.cast(has_phrases(candidates) & ~is_earned, tf.float32), axis=2)


@keras.saving.register_keras_serializable("keras_vscap")
class Mix(Storable):
    """A weighted sum of rewards.

    Args:
        parts: Pairs of a weight and a reward.

    Example:
        ```python
        reward = Mix([(1.0, CiderD(data.reference_ids())), (0.5, Bleu())])
        ```
    """

    def __init__(self, parts: Sequence[tuple[float, Reward]]) -> None:
        if not parts:
            raise InputError("A mix of no rewards teaches nothing. Give at least one (weight, reward) pair.")
        self.parts = list(parts)

    def against(self, references: tf.Tensor) -> RewardFn:
        reward_fns = [(weight, reward.against(references)) for weight, reward in self.parts]
        return lambda candidates: tf.add_n([weight * reward_fn(candidates) for weight, reward_fn in reward_fns])


def _norms(ngrams: GraphNgrams, squared_weights: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(ngrams.totals(tf.square(ngrams.counts) * squared_weights))


def _count_idf(batches: Iterable[tf.Tensor | np.ndarray]) -> IDF:
    """Keeps only eight bytes for each distinct n-gram of each image."""
    keys, images = bytearray(), 0  # grows in place, where joining arrays would need the room twice
    for batch in batches:
        if isinstance(batch, tuple | dict):
            raise InputError("CiderD takes data.reference_ids(), or (pixels, captions) and model.schema.vocabulary.")
        padded = np.pad(batch, [(0, 0), (0, 0), (0, 1)], constant_values=PADDING)
        count, references, length = padded.shape
        keys += Ngrams.count(padded.ravel(), np.full(count, references * length)).keys.tobytes()
        images += int(padded.any(axis=(1, 2)).sum())
    return IDF.count(np.frombuffer(keys, np.int64), images)
