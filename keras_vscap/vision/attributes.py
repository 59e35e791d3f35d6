"""The attribute detector: noisy-OR multiple-instance learning over an image's regions."""

import logging
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfrecords_tools.pipeline import Batch

logger = logging.getLogger(__name__)

RARE = -7.0  # the first bias: over a few dozen regions it makes a word a few percent likely
EPOCHS, LEARNING_RATE, DROPOUT = 2, 2e-3, 0.5


class AttributeDetector(keras.Layer):
    """Gives log(1 − A_w) = Σ_j log(1 − p_jw) for each word w, from regions j."""

    def __init__(self, feature_size: int, word_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.normalize = region_normalization(self, feature_size)
        self.dropout = keras.layers.Dropout(DROPOUT, dtype="float32")
        self.evidence = keras.layers.Dense(
            word_count, kernel_initializer="zeros", bias_initializer=keras.initializers.Constant(RARE), dtype="float32"
        )
        self.evidence.build((None, feature_size))
        self.built = True

    def call(self, regions: tf.Tensor, present: tf.Tensor, training: bool = False) -> tf.Tensor:
        regions = self.normalize(regions, mask=present, training=training)
        logits = self.evidence(self.dropout(regions, training=training))  # [images, regions, words]
        return -tf.reduce_sum(tf.nn.softplus(logits) * tf.cast(present, logits.dtype)[..., None], axis=1)

    def probabilities(self, regions: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return 1 - tf.exp(self(regions, present, training=False))


def region_normalization(owner: keras.Layer, feature_size: int) -> keras.Layer:
    # The statistics must settle within the few hundred steps that a small data set gets.
    layer = keras.layers.BatchNormalization(momentum=0.9, dtype=owner.dtype_policy)
    layer.build((None, None, feature_size))
    return layer


def noisy_or_loss(used: tf.Tensor, log_absent: tf.Tensor) -> tf.Tensor:
    log_present = tf.math.log(-tf.math.expm1(log_absent - 1e-12))
    return -tf.reduce_sum(used * log_present + (1 - used) * log_absent, axis=1)


def precision_at_5(used: tf.Tensor, log_absent: tf.Tensor) -> tf.Tensor:
    likeliest = tf.math.top_k(-log_absent, min(5, log_absent.shape[1])).indices
    return tf.reduce_mean(tf.gather(used, likeliest, batch_dims=1), axis=1)


def fit_detector(
    detector: AttributeDetector, word_ids: Sequence[int], train: tf.data.Dataset, val: tf.data.Dataset | None
) -> None:
    """Fits on image-level labels, then freezes. Few epochs and dropout keep it honest on the training images."""

    def labelled(batch: Batch) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        tokens = tf.reshape(batch["captions"], [tf.shape(batch["captions"])[0], -1, 1])
        used = tf.reduce_any(tokens == tf.constant(word_ids), axis=1)
        return (batch["regions"], batch["mask"]), tf.cast(used, tf.float32)

    inputs = [keras.Input((None, detector.evidence.kernel.shape[0])), keras.Input((None,), dtype="bool")]
    detector.trainable = True
    trainer = keras.Model(inputs, detector(*inputs))
    rate = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, EPOCHS * len(train))
    trainer.compile(keras.optimizers.Adam(rate), noisy_or_loss, metrics=[precision_at_5], jit_compile=False)
    trainer.fit(train.map(labelled).prefetch(1), epochs=EPOCHS, verbose=0, shuffle=False)
    detector.trainable = False
    if val is not None:
        seen, unseen = (trainer.evaluate(part.take(50).map(labelled), verbose=0)[1] for part in (train, val))
        logger.info("Attribute precision at 5: %.2f on training photos, %.2f on validation.", seen, unseen)
