"""An image's features, and records as batches."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

STORED_TYPE = np.dtype("<f2")  # half the disk and reading time of float32, with no loss in scores
WHOLE_PHOTO = (0.0, 0.0, 1.0, 1.0)  # the box of region 0


class Regions(NamedTuple):
    """One image's features."""

    vectors: np.ndarray  # [regions, feature size]
    boxes: np.ndarray  # [regions, 4]: left, top, right and bottom, as shares of the photo's sides


def kept_regions(batch: Mapping[str, np.ndarray]) -> list[Regions]:
    """From a padded batch to each image's regions, without the masked ones."""
    return [
        Regions(vectors[kept], boxes[kept])
        for vectors, boxes, kept in zip(batch["regions"], batch["boxes"], batch["mask"], strict=True)
    ]


def rounded(vectors: np.ndarray) -> np.ndarray:
    """In the stored type. NumPy's own conversion takes five times as long."""
    with tf.device("CPU"):
        return tf.cast(vectors, tf.as_dtype(STORED_TYPE)).numpy().astype(STORED_TYPE, copy=False)


def parse(records: tf.Tensor, feature_size: int) -> dict[str, tf.Tensor]:
    """Parses a batch. Regions are padded and masked; captions and styles stay ragged text."""
    one, many = (tf.io.FixedLenFeature([], tf.string), tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64))
    fields = tf.io.parse_example(
        records, {"image": one, "regions": one, "boxes": one, "captions": many, "styles": many}
    )
    counts = tf.strings.length(fields["boxes"]) // (4 * tf.float32.size)
    most = tf.reduce_max(counts)

    def padded(name: str, dtype: tf.DType, width: int) -> tf.Tensor:
        # Padded decoding has no float16 kernel, so it goes through bytes.
        raw = tf.io.decode_raw(fields[name], tf.uint8, fixed_length=most * width * dtype.size)
        return tf.cast(tf.bitcast(tf.reshape(raw, [-1, most, width, dtype.size]), dtype), tf.float32)

    return fields | {
        "regions": padded("regions", tf.as_dtype(STORED_TYPE), feature_size),  # [images, regions, size]
        "boxes": padded("boxes", tf.float32, 4),
        "mask": tf.sequence_mask(counts, most),  # [images, regions]
    }


def as_batch(images: Sequence[Regions]) -> dict[str, tf.Tensor]:
    """What `parse` would give had these been stored, rounding included, so that both give one caption."""
    counts = [len(regions.boxes) for regions in images]

    def padded(parts: Sequence[np.ndarray]) -> tf.Tensor:
        return tf.RaggedTensor.from_row_lengths(np.concatenate(parts, dtype=np.float32), counts).to_tensor()

    return {
        "regions": padded([rounded(regions.vectors) for regions in images]),
        "boxes": padded([regions.boxes for regions in images]),
        "mask": tf.sequence_mask(counts),
    }
