"""Bottom-up attention's TSV: image_id, image_w, image_h, num_boxes, and base64 of float32 boxes and features."""

import binascii
from collections.abc import Callable, Container, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.features.places import MAX_IMAGE_BYTES, Place, digest_of, key_of

FLOAT = np.dtype("<f4")
BUFFER_BYTES = 2**20  # rows are hundreds of kilobytes, and Python's own buffer takes many reads for each
COLUMNS = "image_id, image_w, image_h, num_boxes, boxes and features"


def scan_tsv(
    path: Path, wanted: Container[str], advance: Callable[[int], object]
) -> Iterator[tuple[str, Place | InputError]]:
    """Finds the wanted rows, without decoding them."""
    offset, has_rows = 0, False
    with path.open("rb", BUFFER_BYTES) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_IMAGE_BYTES), b""), 1):
            key = key_of(line[:1000].partition(b"\t")[0].decode("utf-8-sig", "replace").strip())
            if key in wanted or not has_rows:
                try:
                    count, size = _shape(line)
                except ValueError:
                    yield key, InputError(f"line {number} of {path} is cut off or damaged")
                else:
                    has_rows = True
                    digest = digest_of(line.partition(b"\t")[2].rstrip())
                    yield key, Place(_read, path, offset, len(line), digest, count, size)
            if len(line) == MAX_IMAGE_BYTES or (number == 100 and not has_rows):
                has_rows = False
                break
            offset += len(line)
            advance(len(line))
    if not has_rows:
        raise InputError(f"{path} is not a TSV file of {COLUMNS}. Give one, or a folder of .npz or .npy files.")


def _fields(line: bytes) -> tuple[np.ndarray, int, bytes, bytes]:
    _, width, height, count, boxes, features = line.split(b"\t", 5)
    return np.array([float(width), float(height)] * 2), int(count), boxes, features.rstrip()


def _shape(line: bytes) -> tuple[int, int]:
    _, count, _, features = _fields(line)
    length = len(features) // 4 * 3 - features[-2:].count(b"=")
    if count < 1 or not length or len(features) % 4 or length % (count * FLOAT.itemsize):
        raise ValueError
    return count, length // (count * FLOAT.itemsize)


def _read(line: bytes) -> tuple[np.ndarray, np.ndarray]:
    sides, count, *encoded = _fields(line)
    boxes, vectors = (np.frombuffer(binascii.a2b_base64(text, strict_mode=True), FLOAT) for text in encoded)
    if not (sides > 0).all() or not np.isfinite(boxes).all():
        raise ValueError("its size or boxes are not a photo's")
    return vectors.reshape(count, -1), (boxes.reshape(count, 4) / sides).clip(0, 1)
