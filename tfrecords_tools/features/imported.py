"""Feature files as a data set's source. Only one image's features are in memory at a time."""

import logging
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tfrecords_tools.captions import Caption
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.features.arrays import DAMAGE, scan_arrays
from tfrecords_tools.features.places import MAX_REGIONS, Place, digest_of, key_of
from tfrecords_tools.features.tsv import scan_tsv
from tfrecords_tools.files import PathLike, as_path, is_local
from tfrecords_tools.manifest import IMPORTED, Entry
from tfrecords_tools.records import WHOLE_PHOTO, Regions

logger = logging.getLogger(__name__)

# What feature files may call an image. One way serves for all, since one image's id can be another's name.
NAMINGS: tuple[Callable[[Caption], object], ...] = (
    lambda row: row.image,
    lambda row: row.image_id,
    lambda row: posixpath.basename(row.image),
    lambda row: re.split(r"\D", key_of(row.image))[-1],  # COCO_val2014_000000000042.jpg
)


class ImportedFeatures:
    """`name` tells these features from others of their size, so that no model is given the wrong ones."""

    photos: str | None = None

    def __init__(self, paths: Sequence[PathLike], captions: Sequence[Caption], name: str = IMPORTED) -> None:
        rows = {row.image: row for row in captions}
        namings = [_keys(rows, naming) for naming in NAMINGS]
        found = _scan([as_path(path) for path in paths], {key for keys in namings for key in keys})
        keys = max(namings, key=lambda keys: len(keys.keys() & found.keys()))
        self._places = {image: found[key] for key, image in keys.items() if key in found}
        whole = [place for place in self._places.values() if isinstance(place, Place)]
        if not whole:
            why = some_of(self._places.values(), 2) or "Rows and files go by the photo's id, or its name"
            raise InputError(f"{some_of(paths)}: no features for any photo, such as {some_of(rows, 2)}. {why}.")
        self._size = Counter(place.size for place in whole).most_common(1)[0][0]
        most = max(min(place.regions, MAX_REGIONS) for place in whole if place.size == self._size)
        self.description: dict[str, Any] = {
            "backbone": name,
            "regions": {"kind": IMPORTED, "most": most},
            "feature_size": self._size,
            # Without the files or `most`, so that a model reads other photos' features from the same extractor.
            "identity": digest_of(f"{IMPORTED} {name} {self._size}".encode())[:16],
        }

    def digest(self, image: str, image_id: int | str | None) -> str:
        return self._place(image).digest

    def regions(self, entries: Sequence[Entry]) -> Iterator[Regions | InputError]:
        return (_regions_at(self._place(entry.image)) for entry in entries)

    def _place(self, image: str) -> Place:
        place = self._places.get(image, InputError(f"{image} has no features"))
        if isinstance(place, InputError):
            raise place
        if place.size != self._size:
            raise InputError(f"its vectors in {place.path} are cut off or of size {place.size}, not {self._size}")
        if place.regions > MAX_REGIONS:
            raise InputError(f"it has {place.regions} regions in {place.path}, over the limit of {MAX_REGIONS}")
        return place


def _keys(rows: dict[str, Caption], naming: Callable[[Caption], object]) -> dict[str, str]:
    """Key -> image, without keys that fit several: train/1.jpg must not get the features of val/1.jpg."""
    keys = {image: key_of(name) for image, row in rows.items() if (name := naming(row)) not in (None, "")}
    uses = Counter(keys.values())
    return {key: image for image, key in keys.items() if uses[key] == 1}


def _scan(paths: Sequence[Path], wanted: Container[str]) -> dict[str, Place | InputError]:
    if remote := [path for path in paths if not is_local(path)]:
        raise InputError(f"Feature files must be local or mounted, and {some_of(remote)} is not. Copy it here.")
    if missing := [path for path in paths if not path.is_file() and not path.is_dir()]:
        raise InputError(f"There is no file or folder at {some_of(missing)}. Check the path.")
    found: dict[str, Place | InputError] = {}
    repeated = []
    with tqdm(unit="B", unit_scale=True, desc="Indexing", disable=None) as progress:
        for path in paths:
            for key, place in (scan_arrays if path.is_dir() else scan_tsv)(path, wanted, progress.update):
                first = found.get(key)
                if not isinstance(first, Place):
                    found[key] = place
                elif isinstance(place, Place) and place.path != first.path and place.size != first.size:
                    raise InputError(f"{first.path} and {place.path} differ in kind. Give only one, and no boxes.")
                elif isinstance(place, Place) and place.digest != first.digest:
                    repeated.append(key)
    if repeated:
        logger.warning("%d photos have differing features; the first count: %s", len(repeated), some_of(repeated))
    return found


def _regions_at(place: Place) -> Regions | InputError:
    with place.path.open("rb", buffering=0) as file:
        file.seek(place.offset)
        data = file.read(place.length)
    try:
        vectors, boxes = place.read(data)
    except DAMAGE as error:
        return InputError(f"its features in {place.path} are cut off or damaged ({error})")
    # Models take region 0 for the whole photo.
    whole = vectors.mean(axis=0, dtype=np.float32, keepdims=True)
    boxes = np.tile(WHOLE_PHOTO, (len(vectors), 1)) if boxes is None else boxes
    return Regions(np.concatenate([whole, vectors]), np.concatenate([[WHOLE_PHOTO], boxes]))
