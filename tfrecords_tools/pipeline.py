"""Streams a split's records as batches."""

from collections.abc import Callable

import tensorflow as tf

from tfrecords_tools import records
from tfrecords_tools.manifest import Manifest

Batch = dict[str, tf.Tensor]

PARALLEL_SHARDS = 8
SHUFFLED_RECORDS = 1024


def read_batches(
    manifest: Manifest,
    split: str,
    batch_size: int,
    finish: Callable[[Batch], Batch],
    *,
    shuffle: bool = False,
    seed: int | None = None,
    passes: int = 1,
) -> tf.data.Dataset:
    """Batches of `records.parse`, each passed through `finish`, which turns its text into numbers."""
    paths = manifest.record_files(split)
    if shuffle:
        files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), seed=seed)
        stream = files.interleave(tf.data.TFRecordDataset, PARALLEL_SHARDS, num_parallel_calls=tf.data.AUTOTUNE)
        stream = stream.shuffle(SHUFFLED_RECORDS, seed=seed)
    else:
        stream = tf.data.TFRecordDataset(paths)
    # The known length gives `fit` its progress bar, and turns a lost record into an error.
    stream = stream.apply(tf.data.experimental.assert_cardinality(manifest.count(split)))

    @tf.autograph.experimental.do_not_convert
    def parse(batch: tf.Tensor) -> Batch:
        return finish(records.parse(batch, manifest.encoder["feature_size"]))

    return stream.repeat(passes).batch(batch_size).map(parse, num_parallel_calls=2).prefetch(2)
