"""Self-critical sequence training (SCST)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Context, Decoder
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import never_emitted
from keras_vscap.decoding.sampling import greedy, roll_out, sampler, tempered
from keras_vscap.metrics.diversity import DANGLING_WORDS
from keras_vscap.metrics.rewards import ENOUGH_REFERENCES, Reward, RewardFn
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.training import SAMPLES
from keras_vscap.training.grounding import grounding_losses
from keras_vscap.training.objectives import CrossEntropy, Mean, StepInfo, cross_entropy, references, weighted_mean
from keras_vscap.training.perturbation import perturbing_sampler
from keras_vscap.utils.storing import Storable
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch

Swapped = Literal["trained", "skipped", "fed"]

LABELLED_XE_WEIGHT = 0.05
REMINDERS = 2  # captions for each image, which is enough to keep styles and tags


@keras.saving.register_keras_serializable("keras_vscap")
@dataclass(frozen=True)
class SelfCritical(Storable):
    """Self-critical sequence training: L = −(r(sample) − b) Σ log P(word).

    Only the image's features and attributes pass through dropout, since sampling and scoring can share their one mask.

    Args:
        reward: Gives r from a sample's words and the image's references.
        samples: How many captions are drawn for each image.
        baseline: b is the `"mean"` reward of the image's other samples, or that of its `"greedy"` caption.
        gamma: Turns state perturbation on.
        swapped: What a swapped word learns. `"trained"`: as any other. `"skipped"`: nothing. `"fed"`: it is
            only fed back, and the word first drawn is scored and trained.
        xe_weight: Adds so much cross-entropy on the references. By default there is none, or a little for a model
            with styles, names or parts of speech, which it would otherwise forget.
        temperature: Of P, so that samples are near what will be decoded.

    Example:
        ```python
        model.compile(keras.optimizers.Adam(1e-4), objective=SelfCritical(CiderD(data.reference_ids())))
        ```
    """

    reward: Reward
    samples: int = SAMPLES
    baseline: Literal["mean", "greedy"] = "mean"
    gamma: float | None = None
    xe_weight: float | None = None
    temperature: float = 0.6
    swapped: Swapped = "trained"

    def __post_init__(self) -> None:
        if self.baseline not in ("mean", "greedy"):
            raise InputError(f"baseline must be mean or greedy, not {self.baseline!r}.")
        if self.swapped not in get_args(Swapped):
            raise InputError(f"swapped must be one of {', '.join(get_args(Swapped))}, not {self.swapped!r}.")
        if self.samples < (2 if self.baseline == "mean" else 1):
            raise InputError(f"{self.samples} samples are too few for the {self.baseline} baseline.")

    def log_names(self, decoder: Decoder) -> list[str]:
        swaps = [] if self.gamma is None else ["swap_rate"]
        return ["loss", "reward", "baseline", "entropy", "bad_endings", *swaps]

    def __call__(self, decoder: Decoder, batch: Batch, info: StepInfo) -> dict[str, Mean]:
        context, vocabulary = decoder.context(batch, info.training), decoder.schema.vocabulary
        score_words = self.reward.against(vocabulary.words(references(batch)))

        def reward_fn(tokens: tf.Tensor) -> tf.Tensor:
            return score_words(vocabulary.words(tokens))

        styles = tf.zeros([context.images, self.samples], tf.int32)
        if self.gamma is None:
            choose = sampler(info.seed, DecodingOptions())
        else:
            choose = perturbing_sampler(decoder, context, reward_fn, self.gamma, info.seed)
        with info.without_gradients():
            fed, drawn = roll_out(decoder, context, styles, tempered(choose, self.temperature))
            samples = drawn if self.gamma is not None and self.swapped == "fed" else fed
            rewards = reward_fn(samples)  # [images, samples]
            baselines = self._baselines(decoder, context, reward_fn, rewards)

        forced = teacher_force(decoder, context, samples, styles, fed=fed, defer_gradients=info.training)
        # The distribution that was sampled.
        logits = forced.logits / self.temperature + never_emitted(forced.logits.shape[1])
        nll = cross_entropy(logits, forced.targets)
        advantages, is_swapped = forced.pack(rewards - baselines), forced.pack(fed != drawn)
        if self.gamma is not None and self.swapped == "skipped":
            advantages = tf.where(is_swapped, 0.0, advantages)
        losses = advantages * nll
        if weight := getattr(decoder.settings, "grounding_weight", 0):
            losses += weight * grounding_losses(decoder, batch, forced)
        loss = weighted_mean(losses, forced, batch)
        is_labelled = bool(decoder.schema.styles or decoder.schema.tags or decoder.schema.names)
        xe_weight = LABELLED_XE_WEIGHT * is_labelled if self.xe_weight is None else self.xe_weight
        if xe_weight:
            some = _some_captions(batch, info.seed) if self.xe_weight is None else batch
            reference_loss = CrossEntropy()(decoder, some, info)["loss"].value
            loss = Mean(loss.total + xe_weight * reference_loss * loss.count, loss.count)
        logs = {
            "loss": loss,
            "reward": Mean.of(rewards),
            "baseline": Mean.of(baselines),
            "entropy": Mean.of(nll),  # the mean −log P of sampled words estimates it, for free
            "bad_endings": Mean.of(_ends_badly(samples, decoder.schema.vocabulary)),
            "swap_rate": Mean.of(is_swapped),
        }
        return {name: logs[name] for name in self.log_names(decoder)}

    def _baselines(self, decoder: Decoder, context: Context, reward_fn: RewardFn, rewards: tf.Tensor) -> tf.Tensor:
        if self.baseline == "mean":
            return (tf.reduce_sum(rewards, 1, keepdims=True) - rewards) / (self.samples - 1)
        no_style = tf.zeros([context.images, 1], tf.int32)
        return reward_fn(roll_out(decoder, context, no_style, greedy).tokens)


def draw_chances(caption_counts: Sequence[int]) -> np.ndarray:
    """The chance that an image is drawn in an epoch, by its number of references.

    A reward from one reference is five times as noisy as one from five, and is sooner learnt by heart.
    """
    counts = np.arange(min(max(caption_counts), ENOUGH_REFERENCES) + 1)
    return (counts / counts[-1]).astype(np.float32)


def drawn_by_references(batches: tf.data.Dataset, chances: np.ndarray, size: int, seed: tf.Tensor) -> tf.data.Dataset:
    """Batches of `size` images, each drawn with its chance. Sentences, which have one region, get their own."""

    @tf.autograph.experimental.do_not_convert
    def is_drawn(image: Batch, luck: tf.Tensor) -> tf.Tensor:
        count = tf.math.count_nonzero(references(image)[:, 0])
        return tf.cast(luck % 1000, tf.float32) < 1000 * tf.gather(chances, tf.minimum(count, len(chances) - 1))

    images = tf.data.Dataset.zip(batches.unbatch(), tf.data.Dataset.random(seed)).filter(is_drawn)
    images = images.map(tf.autograph.experimental.do_not_convert(lambda image, _: image))
    regions = tf.autograph.experimental.do_not_convert(lambda image: tf.size(image.get("mask", [])))
    return images.bucket_by_sequence_length(regions, [2], [size, size]).prefetch(2)


def _some_captions(batch: Batch, seed: tf.Tensor) -> Batch:
    is_absent = tf.cast(batch["captions"][..., 0] == PAD, tf.float32)
    places = tf.argsort(tf.random.stateless_uniform(tf.shape(is_absent), seed) + is_absent)[:, :REMINDERS]
    by_caption = batch.keys() & {"captions", "styles", "tags", "is_reference"}
    return batch | {name: tf.gather(batch[name], places, batch_dims=1) for name in by_caption}


def _ends_badly(captions: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """True where a caption ends on a word like "a" or "with"."""
    dangling = np.array([False] * FIRST_WORD + [t.is_word and t.key in DANGLING_WORDS for t in vocabulary.tokens])
    return tf.reduce_any(tf.gather(dangling, captions[..., :-1]) & (captions[..., 1:] == END), axis=2)
