"""The n-gram keys of `ngrams.py`, and their counts, as tensor operations."""

from dataclasses import dataclass

import tensorflow as tf

from keras_vscap.metrics.ngrams import MAX_ORDER, OWNER_FACTOR, PADDING, WORD_FACTOR


@dataclass(frozen=True)
class GraphNgrams:
    """A row for each distinct n-gram of each caption. Padding gets no rows, so costs next to nothing."""

    keys: tf.Tensor
    counts: tf.Tensor
    cells: tf.Tensor  # the row's index in a flattened [images, captions, orders]
    lengths: tf.Tensor  # [images, captions]

    @classmethod
    def count(cls, captions: tf.Tensor) -> "GraphNgrams":
        """Counts in word ids of shape [images, captions, length]."""
        words = tf.cast(captions, tf.int64)
        length = tf.shape(words)[2]
        padded = tf.pad(words, [(0, 0), (0, 0), (0, MAX_ORDER - 1)], constant_values=PADDING)
        by_order = [words]
        for offset in range(1, MAX_ORDER):
            following = padded[:, :, offset : offset + length]
            by_order.append((by_order[-1] * WORD_FACTOR + following) * tf.sign(following))
        keys = tf.reshape(tf.concat(by_order, axis=2), [-1])

        places = tf.reshape(tf.where(tf.not_equal(keys, PADDING)), [-1])
        keys, cells = tf.gather(keys, places), tf.cast(places, tf.int32) // length
        distinct, rows, counts = tf.unique_with_counts(keys + _owner_term(cells))
        cells = tf.math.unsorted_segment_max(cells, rows, tf.size(distinct))
        lengths = tf.math.count_nonzero(words, axis=2, dtype=tf.float32)
        return cls(distinct - _owner_term(cells), tf.cast(counts, tf.float32), cells, lengths)

    @property
    def image_keys(self) -> tf.Tensor:
        """Keys that are equal only for the same n-gram in captions of the same image."""
        return self.keys + _owner_term(self.cells // (tf.shape(self.lengths)[1] * MAX_ORDER))

    def totals(self, values: tf.Tensor) -> tf.Tensor:
        """Sums [rows, ...] into [images, captions, orders, ...]."""
        sums = tf.math.unsorted_segment_sum(values, self.cells, tf.size(self.lengths) * MAX_ORDER)
        return tf.reshape(sums, tf.concat([tf.shape(self.lengths), [MAX_ORDER], tf.shape(values)[1:]], 0))


class ReferenceCounts:
    """A table of how often each reference has each n-gram of its image."""

    def __init__(self, references: GraphNgrams) -> None:
        per_image = tf.shape(references.lengths)[1]
        self._keys, rows = tf.unique(references.image_keys)
        columns = references.cells // MAX_ORDER % per_image
        # The extra row stays zero, and stands for every n-gram that no reference has.
        shape = [tf.size(self._keys) + 1, per_image]
        self._counts = tf.scatter_nd(tf.stack([rows, columns], axis=1), references.counts, shape)

    def of(self, candidates: GraphNgrams) -> tf.Tensor:
        """Each reference's count of each candidate n-gram: [rows, references]."""
        # tf.unique numbers keys in order of first sight, so it serves as a hash table without a resource.
        known = tf.size(self._keys)
        _, rows = tf.unique(tf.concat([self._keys, candidates.image_keys], axis=0))
        return tf.gather(self._counts, tf.minimum(rows[known:], known))


def _owner_term(owners: tf.Tensor) -> tf.Tensor:
    return tf.cast(owners, tf.int64) * OWNER_FACTOR
