"""The noise of a data set of sentences: what a photo shows beyond its caption. Each reading draws it afresh."""

import hashlib
import io
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import replacing
from tfrecords_tools.manifest import SHARD_FOLDER


def write_noise(folder: Path, matrix: np.ndarray) -> str:
    """Returns the file's name. As a shard's does, it follows the contents."""
    np.save(stored := io.BytesIO(), matrix)
    name = _name(stored.getvalue())
    with replacing(folder / SHARD_FOLDER / name) as temporary:
        temporary.write_bytes(stored.getvalue())
    return name


def read_noise(folder: Path, name: str) -> np.ndarray:
    path = folder / SHARD_FOLDER / name
    if not path.is_file() or _name(stored := path.read_bytes()) != name:
        raise InputError(f"{path} is missing or damaged. Run `vscap prepare` again to repair it.")
    return np.load(io.BytesIO(stored), allow_pickle=False).astype(np.float32)


def _name(stored: bytes) -> str:
    return f"noise-{hashlib.sha256(stored).hexdigest()[:16]}.npy"
