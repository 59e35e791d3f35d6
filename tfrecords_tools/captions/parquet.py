"""Reads a Parquet file's records, and the photos that are stored inside it."""

import hashlib
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from tfrecords_tools.captions.exporters import flatten
from tfrecords_tools.captions.names import tidy_name
from tfrecords_tools.captions.records import Source
from tfrecords_tools.captions.text import MAX_FILE_BYTES, read_bytes
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import replacing

PARQUET_START = b"PAR1\x15"
MAX_ROWS = 10_000_000
TIMES = ("DATE", "TIME", "TIMESTAMP")  # They hold no names or captions, and Python cannot hold them all.

OnPhoto = Callable[[str, bytes], object]


def read_parquet(data: bytes, on_photo: OnPhoto = lambda name, photo: None) -> Source:
    """A stored photo becomes its name, and goes to `on_photo` once."""
    digests: dict[str, str] = {}

    def plain(value: object) -> object:
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):  # Hugging Face's {"bytes", "path"}
            return name_of(value["bytes"], tidy_name(str(plain(value.get("path")) or "")))
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return _as_text(value) if isinstance(value, bytes) else value

    def name_of(photo: bytes, name: str) -> str:
        digest = hashlib.sha256(photo).hexdigest()[:16]
        if not name or digests.get(name, digest) != digest:  # Often there is no path, or the same one for all.
            name = f"photo-{digest}" + (".png" if photo.startswith(b"\x89PNG") else ".jpg")
        if name not in digests:
            digests[name] = digest
            on_photo(name, photo)
        return name

    return Source("Parquet", flatten((f"row {number}", plain(row)) for number, row in enumerate(_rows(data), 1)))


def unpack_photos(path: Path, folder: Path) -> Path:
    """Saves the photos of a Parquet file in `folder`, under the names that its captions have. Returns the folder."""

    def save(name: str, photo: bytes) -> None:
        if posixpath.isabs(name) or ".." in name.split("/") or ":" in name:
            return  # It is named later, as a photo outside the folder.
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as temporary:
            temporary.write_bytes(photo)

    if (data := read_bytes(path)).startswith(PARQUET_START):
        read_parquet(data, on_photo=save)
    if not folder.is_dir():
        raise InputError(f"{path} is not a folder, nor a Parquet file with photos. Give the folder that holds them.")
    return folder


def _rows(data: bytes) -> Iterator[dict[str, object]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"the table is over the limit of {MAX_ROWS:,} rows. Save a part of it.")
        wanted = [c.path for c in file.schema if c.logical_type.type not in TIMES and c.physical_type != "INT96"]
        size = 0
        for batch in file.iter_batches(batch_size=256, columns=wanted):
            if (size := size + batch.nbytes) > MAX_FILE_BYTES:
                raise InputError("the table unpacks to over the limit of 1 GiB. Save only its names and captions.")
            yield from batch.to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError("the Parquet file is damaged or cut off. Fetch it again.") from error


def _as_text(value: bytes) -> str | None:
    """Some writers do not mark their strings as such. Other bytes are no caption and no name."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None
