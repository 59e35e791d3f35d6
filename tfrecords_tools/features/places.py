"""What a first pass over feature files keeps of each image, so that a second can read them in any order."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfrecords_tools.captions.names import is_photo_name, loose_name

MAX_REGIONS = 1024
MAX_IMAGE_BYTES = 2**26


class Place(NamedTuple):
    read: Callable[[bytes], tuple[np.ndarray, np.ndarray | None]]  # to vectors, and boxes where they are known
    path: Path
    offset: int
    length: int
    digest: str
    regions: int
    size: int  # of each vector


def key_of(name: object) -> str:
    """One spelling for an image's id or name: 42, "000042" and "42.jpg" agree."""
    key = loose_name(str(name))
    if is_photo_name(key):
        key = key.rpartition(".")[0]
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
