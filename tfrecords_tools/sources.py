"""Where a data set's features come from."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import numpy as np

from tfrecords_tools.boxes import Boxes
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import BOXES_MARK, Entry
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import Photo, load_photo, open_bytes, open_photo
from tfrecords_tools.records import Regions

ENCODING_THREADS = 3  # one decodes while others keep the cores busy
BATCHES_AHEAD = 64

Result = TypeVar("Result")


class FeatureSource(Protocol):
    description: dict[str, Any]  # goes into the manifest; `identity` is equal where features are
    photos: str | None

    def digest(self, image: str, image_id: int | str | None) -> str:
        """Changes when the image's features would. Raises InputError if the image is not there."""

    def regions(self, entries: Sequence[Entry]) -> Iterator[Regions | InputError]:
        """Each image's features in order, or why it has none."""


class Description(Protocol):
    def get_config(self) -> dict[str, Any]: ...


class PhotoEncoder(Protocol):
    image_size: int
    batch_size: int

    @property
    def description(self) -> Description: ...

    def __call__(self, pixels: np.ndarray) -> list[Regions]:
        """Encodes uint8 [images, size, size, 3]."""


def encode_photos(photos: Sequence[Photo], encoder: PhotoEncoder) -> Iterator[Regions | InputError]:
    """Each photo's features in order. A photo that cannot be read gives its error, and the rest go on."""

    def encode(start: int) -> list[Regions | InputError]:
        loaded = [_attempt(load_photo, p, encoder.image_size) for p in photos[start : start + encoder.batch_size]]
        readable = [pixels for pixels in loaded if not isinstance(pixels, InputError)]
        encoded = iter(encoder(np.stack(readable)) if readable else [])
        return [pixels if isinstance(pixels, InputError) else next(encoded) for pixels in loaded]

    pool = ThreadPoolExecutor(getattr(encoder, "threads", ENCODING_THREADS))
    try:
        # A few batches at a time, or their features would pile up before a slow reader.
        starts = range(0, len(photos), encoder.batch_size)
        for first in range(0, len(starts), BATCHES_AHEAD):
            for results in pool.map(encode, starts[first : first + BATCHES_AHEAD]):
                yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(function: Callable[..., Result], *arguments: object) -> Result | InputError:
    try:
        return function(*arguments)
    except InputError as error:
        return error


class EncodedPhotos:
    """Features computed from a folder of photos."""

    def __init__(self, folder: PathLike, encoder: PhotoEncoder) -> None:
        self._folder = PhotoFolder(folder)
        self._encoder = encoder
        self.description = encoder.description.get_config()
        self.photos: str | None = str(folder)

    def digest(self, image: str, image_id: int | str | None) -> str:
        try:
            with open_bytes(self._folder.locate(image)) as photo:
                return hashlib.file_digest(photo, "sha256").hexdigest()[:32]
        except OSError as error:
            raise InputError(f"{image} cannot be read: {error.strerror}") from error

    def regions(self, entries: Sequence[Entry]) -> Iterator[Regions | InputError]:
        return encode_photos([self._folder.locate(entry.image) for entry in entries], self._encoder)


class BoxedPhotos(EncodedPhotos):
    """Photos in `boxes` get those regions, through `encode_at(pixels, shares)`. The rest get the encoder's own."""

    def __init__(
        self,
        folder: PathLike,
        encoder: PhotoEncoder,
        boxes: Boxes,
        encode_at: Callable[[np.ndarray, np.ndarray], Regions],
    ) -> None:
        super().__init__(folder, encoder)
        self._boxes, self._encode_at = boxes, encode_at

    def digest(self, image: str, image_id: int | str | None) -> str:
        digest = super().digest(image, image_id)
        if image not in self._boxes:
            return digest
        return digest + BOXES_MARK + hashlib.sha256(json.dumps(self._boxes[image]).encode()).hexdigest()[:16]

    def regions(self, entries: Sequence[Entry]) -> Iterator[Regions | InputError]:
        others = super().regions([entry for entry in entries if entry.image not in self._boxes])
        for entry in entries:
            yield _attempt(self._boxed, entry.image) if entry.image in self._boxes else next(others)

    def _boxed(self, image: str) -> Regions:
        photo = self._folder.locate(image)
        width, height = open_photo(photo).size
        shares = (np.reshape(self._boxes[image], (-1, 4)) / (width, height, width, height)).clip(0, 1)
        if (shares[:, :2] >= shares[:, 2:]).any():
            raise InputError(f"{image} has a box outside its {width} × {height} pixels")
        return self._encode_at(load_photo(photo, self._encoder.image_size), shares)
