"""Paths on the file systems that `tf.io.gfile` reaches. Only a path with a scheme loads this, and TensorFlow."""

import os
import re
from types import SimpleNamespace
from typing import Any, Self

import tensorflow as tf
from etils.epath import backend, gpath

from tfrecords_tools.errors import InputError


class GFilePath(gpath.PosixGPath):
    """epath's own class knows four schemes, and takes any other, such as hdfs:// or ram://, for a local folder.

    Since pathlib drops repeated slashes, scheme://name is held as /scheme:/name, and scheme:///name as /scheme::/name.
    """

    @classmethod
    def with_segments(cls, first: Any, *rest: Any) -> Self:
        return cls(re.sub(r"^([^/]+):/(/+)", lambda url: f"/{url[1]}{':' * len(url[2])}/", os.fspath(first)), *rest)

    _new = with_segments

    @property
    def _backend(self) -> backend.Backend:
        return backend.tf_backend

    @property
    def _path_str(self) -> str:
        _, scheme, *names = self.parts
        return f"{scheme.rstrip(':')}:/{'/' * scheme.count(':')}{'/'.join(names)}"

    def resolve(self, strict: bool = False) -> Self:
        return self

    def stat(self) -> Any:
        return SimpleNamespace(st_size=super().stat().length)


def remote_path(scheme: str, location: str) -> GFilePath:
    if scheme not in (known := sorted(filter(None, tf.io.gfile.get_registered_schemes()))):
        raise InputError(
            f"TensorFlow has no file system for {location}, only {', '.join(known)}. Install one, or use a local path."
        )
    return GFilePath.with_segments(location)
