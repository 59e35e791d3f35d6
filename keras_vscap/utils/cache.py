"""Keeps converted models, so that each is converted once. Those of `mobile` come with the package."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from tfrecords_tools.files import replacing

logger = logging.getLogger(__name__)

SHIPPED_FOLDER = Path(__file__).resolve().parents[2] / "saved_models"
CONVERTED_FOLDER = SHIPPED_FOLDER / "converted"
SUFFIX = ".vscap-cache"  # nothing else is ever deleted from the folder
MAX_BYTES = 10**9
CHECK_BYTES = 4
# Raise this with any change to what a converted encoder or decoder computes, or to its inputs or outputs.
GRAPH_VERSION = 1


def cache_folder() -> Path:
    return Path(os.environ.get("VSCAP_CACHE") or platformdirs.user_cache_path("keras-vscap")).expanduser()


def file_name(kind: str, key: str) -> str:
    """A key can come from a stranger's model, so only its hash goes into a path."""
    return f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.tflite"


def converted(kind: str, key: str, convert: Callable[[], bytes]) -> bytes:
    """The TFLite file from the package, from the cache, or else from `convert`.

    Args:
        kind: Starts the file's name.
        key: All that the file is made from, such as a model's checksum.
        convert: Makes the file.
    """
    path = (cache_folder() / file_name(kind, key)).with_suffix(SUFFIX)
    if content := read_stamped(CONVERTED_FOLDER / file_name(kind, key), key):
        return content
    if content := read_stamped(path, key):
        with suppress(OSError):  # a read-only cache still serves
            os.utime(path)
        return content
    content = convert()
    try:
        _write(path, stamped(content, key))
    except OSError as error:
        logger.warning(
            "Cannot keep the converted %s in %s (%s), so the next start is slow too. Set VSCAP_CACHE to a folder.",
            *(kind, path.parent, error.strerror),
        )
    return content


def stamped(content: bytes, key: str) -> bytes:
    """LiteRT ignores what follows a model. So the file ends in what it was made from, and a check for damage."""
    return content + _stamp(key) + zlib.crc32(content).to_bytes(CHECK_BYTES)


def read_stamped(path: Path, key: str) -> bytes | None:
    """None for a file that is absent or damaged, or was made from another model or by another version of the graph."""
    try:
        with path.open("rb") as file:
            content = file.read(max(0, os.fstat(file.fileno()).st_size - len(_stamp(key)) - CHECK_BYTES))
            ending = file.read()
    except OSError:
        return None
    return content if ending == _stamp(key) + zlib.crc32(content).to_bytes(CHECK_BYTES) else None


def _stamp(key: str) -> bytes:
    return f"keras-vscap graph {GRAPH_VERSION} of {key}".encode()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' own models
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    with suppress(OSError):  # another command is tidying too
        _drop_least_recent(path.parent)


def _drop_least_recent(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob(f"*{SUFFIX}"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > MAX_BYTES:
            path.unlink()
