"""Pixels and strings, as users' own pipelines give them."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfrecords_tools.captions import Caption
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry, Manifest
from tfrecords_tools.photos import white_level
from tfrecords_tools.records import Regions, rounded
from tfrecords_tools.sources import PhotoEncoder

PAIRS = "Give batches of (pixels, captions): numbers [images, height, width, 3], and strings [images] or [images, n]."


def as_pixels(pixels: tf.Tensor | tf.RaggedTensor, size: int) -> tf.Tensor:
    """Floats [images, size, size, 3] in 0..255. As for one photo, a batch's range is inferred from its values."""
    is_numbers = tf.is_tensor(pixels) and pixels.dtype != tf.string
    if not is_numbers or not pixels.shape.is_compatible_with([None, None, None, 3]):
        raise InputError(f"The pixels are {_described(pixels)}. {PAIRS}")
    scale = 1.0
    if pixels.dtype != tf.uint8:
        values = pixels.flat_values if isinstance(pixels, tf.RaggedTensor) else pixels
        scale = tf.numpy_function(lambda array: np.float32(255 / white_level(array)), [values], tf.float32)
        scale = tf.stop_gradient(tf.ensure_shape(scale, []))
    if pixels.shape[1:] != (size, size, 3):
        pixels = tf.image.resize(pixels, [size, size], "bicubic", antialias=True)
    return tf.ensure_shape(tf.clip_by_value(scale * tf.cast(pixels, tf.float32), 0, 255), [None, size, size, 3])


def as_groups(captions: tf.Tensor | tf.RaggedTensor) -> tf.RaggedTensor:
    """Each image's captions, without the blanks that pad them."""
    if not tf.is_tensor(captions) or captions.dtype != tf.string or captions.shape.rank not in (1, 2):
        raise InputError(f"The captions are {_described(captions)}. {PAIRS}")
    groups = captions[:, None] if captions.shape.rank == 1 else captions
    return tf.ragged.boolean_mask(groups, tf.strings.strip(groups) != "").with_row_splits_dtype(tf.int64)


def as_strings(captions: Any) -> object:
    """Keras takes a list for a nest of arrays, and refuses NumPy's strings."""
    if hasattr(captions, "tolist") and captions.dtype.kind in "OSU":
        captions = captions.tolist()
    return tf.ragged.constant(captions) if isinstance(captions, list | tuple) else captions


def each_pair(pairs: tf.data.Dataset) -> Iterator[tuple[tf.Tensor, tf.RaggedTensor]]:
    """One pass over the batches."""
    if not isinstance(pairs.element_spec, tuple) or len(pairs.element_spec) < 2:
        raise InputError(PAIRS)
    if pairs.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("This data set never ends. Give it as it is before repeat().")
    return ((pixels, as_groups(captions)) for pixels, captions, *_ in pairs)


def store_pairs(pairs: tf.data.Dataset, encoder: PhotoEncoder, folder: Path) -> Manifest:
    """Encodes each image once, and writes a training split under `folder`."""
    from tfrecords_tools.writing import write_dataset  # slow to import, and `train` never needs it

    source = _Spooled(encoder, folder)
    rows: list[Caption] = []
    for pixels, groups in tqdm(each_pair(pairs), unit=" batches", desc="Encoding", disable=None):
        images = tf.cast(tf.round(as_pixels(pixels, encoder.image_size)), tf.uint8).numpy()
        for regions, texts in zip(encoder(images), groups.to_list(), strict=True):
            name = str(len(rows))
            source.add(name, regions)
            rows += [Caption(name, text.decode(errors="replace")) for text in texts]
    if not rows:
        raise InputError(f"This data set has no captions. {PAIRS}")
    return write_dataset(rows, {row.image: "train" for row in rows}, source, folder / "data")


class _Spooled:
    """Features wait on disk, since shards are written in an order of their own."""

    def __init__(self, encoder: PhotoEncoder, folder: Path) -> None:
        self.description, self._folder = encoder.description.get_config(), folder
        self.photos: str | None = None

    def add(self, image: str, regions: Regions) -> None:
        np.savez(self._folder / image, vectors=rounded(regions.vectors), boxes=regions.boxes)

    def digest(self, image: str, image_id: int | str | None) -> str:
        return hashlib.sha256(image.encode()).hexdigest()[:32]

    def regions(self, entries: Sequence[Entry]) -> Iterator[Regions | InputError]:
        for entry in entries:
            with np.load(self._folder / f"{entry.image}.npz") as stored:
                yield Regions(**stored)


def _described(value: object) -> str:
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        return f"{value.dtype.name} shaped {value.shape}"
    return "missing" if value is None else f"a {type(value).__name__}"
