"""What `model.fit` minimises. An objective is chosen at `compile`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Context, Decoder
from keras_vscap.decoding.forcing import Forced, teacher_force
from keras_vscap.decoding.sampling import roll_out, scheduled_sampler
from keras_vscap.text import PAD
from keras_vscap.training.name_slots import NameSlots
from keras_vscap.utils.storing import Storable
from tfrecords_tools.pipeline import Batch

RARE_SHARE, MOST_WEIGHT = 0.1, 5.0  # of a style, against the most common one


class Mean(NamedTuple):
    """Kept as a sum and a count, so that batches and replicas of any size add up rightly."""

    total: tf.Tensor
    count: tf.Tensor

    @classmethod
    def of(cls, values: tf.Tensor) -> "Mean":
        return cls(tf.reduce_sum(tf.cast(values, tf.float32)), tf.cast(tf.size(values), tf.float32))

    @property
    def value(self) -> tf.Tensor:
        return tf.math.divide_no_nan(self.total, self.count)


class StepInfo(NamedTuple):
    """Where training stands."""

    training: bool
    iteration: tf.Tensor
    seed: tf.Tensor  # fresh at each step
    without_gradients: Callable[[], AbstractContextManager] = nullcontext  # for choosing words


@runtime_checkable
class Objective(Protocol):
    def log_names(self, decoder: Decoder) -> list[str]:
        """The keys of what a call returns."""

    def __call__(self, decoder: Decoder, batch: Batch, info: StepInfo) -> dict[str, Mean]:
        """`loss`, which is minimised, and anything else to log."""


@keras.saving.register_keras_serializable("keras_vscap")
@dataclass(frozen=True)
class CrossEntropy(Storable):
    """The negative log-likelihood of the reference words, for each token. Validation has no smoothing or sampling.

    Args:
        label_smoothing: The share of each target that is spread over the vocabulary.
        scheduled_sampling: The share of input words that the model samples itself: a number, or a function of the
            optimizer's step. A Keras schedule can be saved with the model.
        tag_weight: Of the loss on parts of speech, in a model that predicts them.
        style_dropout: The share of captions whose style is hidden, so that the model also writes with none asked for.
        hint_share: The share of images for which one word of a caption is given as a certain attribute, in a model
            with an attribute gate. For as many, a likely word that they lack is ruled out. So it learns to take edits.
        name_share: The share of images whose captions have a name replaced by its slot, in a model that writes names.

    Example:
        ```python
        model.compile("adam", objective=CrossEntropy(label_smoothing=0.0, scheduled_sampling=0.1))
        ```
    """

    label_smoothing: float = 0.1
    scheduled_sampling: float | Callable[[tf.Tensor], tf.Tensor] = 0.0
    tag_weight: float = 0.3
    style_dropout: float = 0.5
    hint_share: float = 0.15
    name_share: float = 0.35

    def log_names(self, decoder: Decoder) -> list[str]:
        return ["loss", "tag_accuracy"] if decoder.schema.tags else ["loss"]

    def __call__(self, decoder: Decoder, batch: Batch, info: StepInfo) -> dict[str, Mean]:
        captions = batch["captions"] if decoder.schema.styles else references(batch)
        style_seed, sampling_seed, hint_seed = tf.unstack(tf.random.split(info.seed, 3))
        if info.training and self.name_share and decoder.schema.names:
            slots, captions = NameSlots(decoder.schema).draw(captions, self.name_share, tf.random.fold_in(info.seed, 3))
            batch = batch | {"name_slot": slots}
        if info.training and self.hint_share and decoder.hinted_columns is not None:
            hints, captions = draw_hints(
                captions, decoder.hinted_columns, decoder.attribute_count, self.hint_share, hint_seed
            )
            batch = batch | {"hints": hints}
        context = decoder.context(batch, info.training)
        styles, weights = batch.get("styles", tf.zeros(tf.shape(captions)[:2], tf.int32)), None
        if info.training and decoder.schema.styles and "styles" in batch:
            styles, weights = caption_styles(batch, self.style_dropout, style_seed)
        fed = None
        if info.training and self.scheduled_sampling:
            fed = self._partly_sampled(decoder, context, captions, styles, info._replace(seed=sampling_seed))
        forced = teacher_force(decoder, context, captions, styles, fed=fed, training=info.training)
        losses = cross_entropy(forced.logits, forced.targets, self.label_smoothing if info.training else 0.0)
        if weights is not None:
            losses *= forced.pack(weights)

        logs = {}
        if (tag_logits := decoder.tag_logits(forced.notes)) is not None and "tags" in batch:
            tags = forced.pack(batch["tags"])
            losses += self.tag_weight * cross_entropy(tag_logits, tags)
            logs["tag_accuracy"] = Mean.of(tf.argmax(tag_logits, 1, tf.int32) == tags)
        return {"loss": weighted_mean(losses, forced, batch)} | logs

    def _partly_sampled(
        self, decoder: Decoder, context: Context, captions: tf.Tensor, styles: tf.Tensor, info: StepInfo
    ) -> tf.Tensor:
        schedule = self.scheduled_sampling
        rate = tf.cast(schedule(info.iteration) if callable(schedule) else schedule, tf.float32)

        def sampled() -> tf.Tensor:
            choose = scheduled_sampler(info.seed, captions, rate)
            tokens = roll_out(decoder, context, styles, choose).tokens
            return tokens[..., : tf.shape(captions)[2]]

        with info.without_gradients():
            return tf.cond(rate > 0, sampled, lambda: captions)


def weighted_mean(losses: tf.Tensor, forced: Forced, batch: Batch) -> Mean:
    """Of the tokens' losses, each times its image's `sample_weight`."""
    return Mean.of(losses * forced.pack(batch["weights"]) if "weights" in batch else losses)


def references(batch: Batch) -> tf.Tensor:
    """The batch's captions, without those that were derived from them."""
    return (
        tf.where(batch["is_reference"][..., None], batch["captions"], 0)
        if "is_reference" in batch
        else batch["captions"]
    )


def draw_hints(
    captions: tf.Tensor, columns: np.ndarray, count: int, share: float, seed: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Hints [images, attributes], and the captions without those that lack their image's hinted word.

    For `share` of the images, one attribute of a caption has the hint 1. For as many others, each attribute that no
    caption uses has a random hint below 0. All other hints are 0.

    `columns` gives each token's attribute, from 1 to `count`.
    """
    found = tf.gather(np.pad(columns, (0, 1)), tf.minimum(captions, len(columns)))  # [images, captions, length]
    images = tf.shape(found)[0]
    cells = found + (1 + count) * tf.range(images)[:, None, None]
    uses = tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, images * (1 + count))
    is_used = tf.reshape(uses, [images, 1 + count])[:, 1:] > 0

    word_seed, image_seed = tf.unstack(tf.random.split(seed))
    luck = tf.random.stateless_uniform(tf.shape(is_used), word_seed, 1e-6, 1)
    turn = tf.random.stateless_uniform([images], image_seed) / share
    is_raised = (turn < 1) & tf.reduce_any(is_used, axis=1)
    raised = tf.where(is_raised, tf.argmax(tf.where(is_used, luck, 0.0), axis=1, output_type=tf.int32), -1)
    hints = tf.one_hot(raised, count) - tf.where(((turn >= 1) & (turn < 2))[:, None] & ~is_used, luck, 0.0)
    is_kept = ~is_raised[:, None] | tf.reduce_any(found == 1 + raised[:, None, None], axis=2)
    return hints, tf.where(is_kept[..., None], captions, PAD)


def caption_styles(batch: Batch, hidden_share: float, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each caption's style, 0 where it has none or it is hidden, and the weight of its loss: [images, captions].

    A rare style has no examples to spare, so it is hidden less often, and counts for more.
    """
    styles = batch["styles"]
    counts = tf.reduce_sum(tf.cast((styles[..., None, None] == styles) & (styles > 0), tf.float32), axis=[2, 3])
    shares = tf.where(styles > 0, counts / tf.reduce_max(counts), 1.0)  # of the most common style's count
    is_hidden = tf.random.stateless_uniform(tf.shape(styles), seed) < hidden_share * shares
    return tf.where(is_hidden, 0, styles), tf.clip_by_value(RARE_SHARE / shares, 1, MOST_WEIGHT)


def cross_entropy(logits: tf.Tensor, targets: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """For each row. TensorFlow's fused op is slow on a CPU, and needs the smoothed targets written out in full."""
    size, places = logits.shape[1], tf.stack([tf.range(tf.size(targets)), targets], axis=1)

    @tf.custom_gradient
    def losses(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        shifted = logits - tf.reduce_max(logits, axis=1, keepdims=True)
        wanted = (1 - smoothing) * tf.gather_nd(shifted, places) + smoothing * tf.reduce_mean(shifted, axis=1)
        weights = tf.exp(shifted)
        totals = tf.reduce_sum(weights, axis=1)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            spread = weights * (upstream / totals)[:, None] - (upstream * smoothing / size)[:, None]
            return tf.tensor_scatter_nd_sub(spread, places, upstream * (1 - smoothing))

        return tf.math.log(totals) - wanted, gradient

    return losses(logits)
