"""Teaches the attention to rest on what a word names.

Left alone, it goes to the few patches in which a transformer keeps what it knows of the whole photo. These are most
often in the background. The attribute detector's evidence for a word does lie on the thing, so it is the teacher.
"""

import tensorflow as tf

from keras_vscap.decoding.contract import Decoder
from keras_vscap.decoding.forcing import Forced
from tfrecords_tools.pipeline import Batch

CENTRE_PULL = 10.0  # in nats, for a squared distance of 1 from the photo's centre, near which most subjects are


def grounding_losses(decoder: Decoder, batch: Batch, forced: Forced) -> tf.Tensor:
    """For each token: the cross-entropy of its attention, over all regions but the whole photo.

    It is 0 for a token that is no attribute, and for a photo whose regions were hidden.
    """
    schema = decoder.schema
    columns = tf.gather(schema.vocabulary.places_among(schema.attributes), forced.targets)
    by_word = tf.transpose(decoder.detector(batch["regions"], batch["mask"]), [0, 2, 1])
    evidence = tf.gather_nd(by_word, tf.stack([forced.places[:, 0], tf.maximum(columns - 1, 0)], axis=1))
    if "boxes" in batch:
        centres = (batch["boxes"][..., :2] + batch["boxes"][..., 2:]) / 2
        distances = tf.reduce_sum(tf.square(centres - 0.5), axis=2)
        evidence *= tf.gather(tf.exp(-CENTRE_PULL * distances), forced.places[:, 0])
    evidence = evidence[:, 1:]  # last, since a sentence has no other regions and nothing gathers from none
    wanted = tf.stop_gradient(tf.math.divide_no_nan(evidence, tf.reduce_sum(evidence, axis=1, keepdims=True)))

    attention = tf.cast(forced.notes["attention"][:, 1:], tf.float32)
    total = tf.reduce_sum(attention, axis=1, keepdims=True)
    losses = -tf.reduce_sum(wanted * (tf.math.log(attention + 1e-12) - tf.math.log(total + 1e-12)), axis=1)
    return tf.where(columns > 0, losses, 0.0)
