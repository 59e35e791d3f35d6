"""Paths on the file systems that `tf.io.gfile` reaches. Only a path with a scheme loads this, and TensorFlow."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Self

import tensorflow as tf

from tfrecords_tools.errors import InputError

gfile = tf.io.gfile


class GFilePath(PurePosixPath):
    """The part of `Path` that data sets and runs use.

    Since pathlib drops repeated slashes, scheme://name is held as /scheme:/name, and scheme:///name as /scheme::/name.
    """

    def __str__(self) -> str:
        return re.sub(r"^/([^/:]+)(:+)/?", lambda held: f"{held[1]}:/{'/' * len(held[2])}", super().__str__())

    def absolute(self) -> Self:
        return self

    resolve = absolute

    def exists(self) -> bool:
        return gfile.exists(self)

    def is_dir(self) -> bool:
        return gfile.isdir(self)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def stat(self) -> SimpleNamespace:
        with self._os_errors():
            return SimpleNamespace(st_size=gfile.stat(self).length)

    def iterdir(self) -> list[Self]:
        return [self / name for name in gfile.listdir(self)]

    def glob(self, pattern: str) -> list["GFilePath"]:
        return [_held(url) for url in gfile.glob(str(self / pattern))]

    @contextmanager
    def open(self, mode: str) -> Iterator[tf.io.gfile.GFile]:
        with self._os_errors(), gfile.GFile(str(self), mode) as file:
            yield file

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, data: bytes) -> None:
        with self.open("wb") as file:
            file.write(data)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        gfile.makedirs(self)

    def replace(self, target: Self) -> None:
        gfile.rename(self, target, overwrite=True)

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            with self._os_errors():
                gfile.remove(self)

    def rmtree(self) -> None:
        gfile.rmtree(self)

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            number = errno.ENOENT if isinstance(error, tf.errors.NotFoundError) else errno.EIO
            raise OSError(number, error.message or os.strerror(number), str(self)) from error


def remote_path(scheme: str, location: str) -> GFilePath:
    if scheme not in (known := sorted(filter(None, gfile.get_registered_schemes()))):
        raise InputError(
            f"TensorFlow has no file system for {location}, only {', '.join(known)}. Install one, or use a local path."
        )
    return _held(location)


def _held(url: str) -> GFilePath:
    return GFilePath(re.sub(r"^([^/]+):/(/+)", lambda parts: f"/{parts[1]}{':' * len(parts[2])}/", url))
