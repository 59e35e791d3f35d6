"""TensorFlow is slow to rank or sample a long row. It is quick to choose a chunk of the row, and then within it."""

import math

import keras
import tensorflow as tf

CHUNK = 80
PADDING = -1e6  # below any score that the rules give


def likeliest(scores: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`top_k`, run only on the chunks of each row that have the highest maxima."""
    chunks = math.ceil(scores.shape[1] / CHUNK)
    if chunks < 4 * count:
        return tf.math.top_k(scores, count)
    chunked = tf.reshape(_padded(scores, PADDING), [-1, CHUNK])
    best = tf.math.top_k(tf.reshape(tf.reduce_max(chunked, axis=1), [-1, chunks]), count).indices  # [rows, count]
    rows = tf.range(keras.ops.shape(scores)[0])[:, None]
    values, places = tf.math.top_k(tf.reshape(tf.gather(chunked, best + chunks * rows), [-1, count * CHUNK]), count)
    return values, tf.gather(tf.reshape(best, [-1]), places // CHUNK + count * rows) * CHUNK + places % CHUNK


def categorical(logits: tf.Tensor, count: int, seed: tf.Tensor) -> tf.Tensor:
    """`count` independent draws for each row: [rows, count]."""
    chunks = math.ceil(logits.shape[1] / CHUNK)
    chunk_seed, place_seed = tf.unstack(tf.random.split(seed))
    chunked = tf.reshape(tf.nn.softmax(_padded(logits, -math.inf)), [-1, CHUNK])
    totals = tf.reshape(tf.reduce_sum(chunked, axis=1), [-1, chunks])
    drawn = tf.random.stateless_categorical(tf.math.log(totals), count, chunk_seed, tf.int32)
    within = tf.gather(chunked, tf.reshape(drawn + chunks * tf.range(tf.shape(logits)[0])[:, None], [-1]))
    places = tf.random.stateless_categorical(tf.math.log(within), 1, place_seed, tf.int32)
    return drawn * CHUNK + tf.reshape(places, [-1, count])


def _padded(rows: tf.Tensor, value: float) -> tf.Tensor:
    return tf.pad(rows, [[0, 0], [0, -rows.shape[1] % CHUNK]], constant_values=value)
