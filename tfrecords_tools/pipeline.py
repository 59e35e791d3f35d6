"""Streams a split's records as batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfrecords_tools import records
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.noise import read_noise

Batch = dict[str, tf.Tensor]

PARALLEL_SHARDS = 8
SHUFFLED_RECORDS = 1024


class Part(NamedTuple):
    """One of several equal runs of a split's records. Only a shard where two runs meet is read twice."""

    number: int = 0
    among: int = 1

    def of(self, records: int) -> range:
        """Never empty, so that with more workers than records they all still get batches."""
        first = self.number * records // self.among
        return range(first, max(first + 1, (self.number + 1) * records // self.among))


WHOLE = Part()


def read_batches(
    manifest: Manifest,
    split: str,
    batch_size: int,
    finish: Callable[[Batch], Batch],
    *,
    shuffle: bool = False,
    seed: int | None = None,
    passes: int = 1,
    part: Part = WHOLE,
    left_out: Sequence[str] = (),
) -> tf.data.Dataset:
    """Batches of `records.parse`, each passed through `finish`, which turns its text into numbers.

    Other images take the places of those that are `left_out`, so that a pass keeps its length.
    """
    wanted = part.of(manifest.count(split))
    stretches = _stretches(manifest, split, wanted)
    files = tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*stretches, strict=True))))
    if shuffle:
        files = files.shuffle(len(stretches), seed=seed)
        stream = files.interleave(_read, PARALLEL_SHARDS, num_parallel_calls=tf.data.AUTOTUNE)
        stream = stream.shuffle(SHUFFLED_RECORDS, seed=seed)
    else:
        stream = files.flat_map(_read)
    if left_out:
        stream = stream.filter(_is_none_of(left_out)).repeat().take(len(wanted))
    # The known length gives `fit` its progress bar, and turns a lost record into an error.
    stream = stream.apply(tf.data.experimental.assert_cardinality(len(wanted)))

    noise = read_noise(manifest.folder, manifest.noise) if manifest.noise else None

    @tf.autograph.experimental.do_not_convert
    def parse(stored: tf.Tensor, noise_seed: tf.Tensor | None = None) -> Batch:
        batch = records.parse(stored, manifest.encoder["feature_size"])
        if noise is not None:
            batch["regions"] += (tf.random.stateless_normal([tf.size(stored), len(noise)], noise_seed) @ noise)[:, None]
        return finish(batch)

    stream = stream.repeat(passes).batch(batch_size)
    if noise is not None:
        draws = tf.data.Dataset.random(seed if shuffle else 1, rerandomize_each_iteration=shuffle)
        stream = tf.data.Dataset.zip(stream, draws.batch(2))
    return stream.map(parse, num_parallel_calls=2).prefetch(2)


def _is_none_of(images: Sequence[str]) -> Callable[[tf.Tensor], tf.Tensor]:
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(list(images), [1] * len(images), value_dtype=tf.int64)
        table = tf.lookup.StaticHashTable(entries, default_value=0)

    @tf.autograph.experimental.do_not_convert
    def is_kept(record: tf.Tensor) -> tf.Tensor:
        image = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})["image"]
        return table.lookup(image) == 0

    return is_kept


def _stretches(manifest: Manifest, split: str, wanted: range) -> list[tuple[str, int, int]]:
    """Each file with records in `wanted`, and where they start and stop in it."""
    stretches, first = [], 0
    sizes = [shard.records for shard in manifest.shards if shard.split == split]
    for path, size in zip(manifest.record_files(split), sizes, strict=True):
        start, stop = max(0, wanted.start - first), min(size, wanted.stop - first)
        if start < stop:
            stretches.append((path, start, stop))
        first += size
    return stretches


@tf.autograph.experimental.do_not_convert
def _read(path: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(path).take(tf.cast(stop, tf.int64)).skip(tf.cast(start, tf.int64))
