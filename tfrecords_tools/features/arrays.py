"""Folders with an .npz or .npy file for each image, as ImageCaptioning.pytorch has them."""

import io
import math
import zipfile
import zlib
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.features.places import MAX_IMAGE_BYTES, Place, digest_of, key_of

SUFFIXES = (".npz", ".npy")
ARRAY_NAMES = ("feat", "z", "x", "features")
DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def scan_arrays(
    folder: Path, wanted: Container[str], advance: Callable[[int], object]
) -> Iterator[tuple[str, Place | InputError]]:
    """Finds the wanted files, and reads only their arrays' headers."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix in SUFFIXES and path.is_file())
    if not paths:
        raise InputError(f"{folder} holds no .npz or .npy files. Give a folder that does, or the TSV files themselves.")
    for path in paths:
        if (key := key_of(path.relative_to(folder).with_suffix("").as_posix())) in wanted:
            try:
                data = path.read_bytes()
                advance(len(data))
                yield key, Place(_read, path, 0, len(data), digest_of(data), *_shape(data))
            except Exception as error:  # NumPy's header parser and zipfile raise all sorts for a damaged file
                yield key, InputError(f"{path} cannot be used ({error})")


def _open(data: bytes) -> IO[bytes]:
    if data.startswith(npy.MAGIC_PREFIX):
        return io.BytesIO(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    chosen = [name for name in ARRAY_NAMES if name in names][:1] or names
    if len(chosen) != 1:
        raise ValueError(f"it has {some_of(names)}, and none of {some_of(ARRAY_NAMES)}")
    return archive.open(f"{chosen[0]}.npy")


def _shape(data: bytes) -> tuple[int, int]:
    """The last axis is the vector. A grid's rows and columns count as regions, and a lone vector as one."""
    stream = _open(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind != "f" or not shape or not 0 < math.prod(shape) * dtype.itemsize <= MAX_IMAGE_BYTES:
        raise ValueError(f"it holds {dtype} {list(shape)}, not one image's float vectors")
    return math.prod(shape[:-1]), shape[-1]


def _read(data: bytes) -> tuple[np.ndarray, None]:
    """Such files do not give the photo's size, without which boxes in pixels mean nothing."""
    vectors = npy.read_array(_open(data), allow_pickle=False)
    return vectors.reshape(-1, vectors.shape[-1]), None
