"""What a prepared data set holds, read without TensorFlow."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, write_text

FORMAT_VERSION = 2  # only sentences need it; photos are written as 1, which every release reads
MANIFEST_NAME = "manifest.json"
SHARD_FOLDER = "shards"
SPLITS = ("train", "val", "test")
IMPORTED = "imported"  # the kind of regions that no encoder here can compute
BOXES_MARK = "+"  # in a digest, between that of the photo and that of its own boxes


@dataclass(frozen=True)
class Entry:
    """An image with all its captions: a record without the features."""

    image: str
    image_id: int | str | None
    captions: list[str]
    styles: list[str]  # one for each caption, empty where it has none
    digest: str  # of the bytes that the features came from

    @property
    def photo(self) -> str:
        """The digest of the photo alone, which its copies share."""
        return self.digest.partition(BOXES_MARK)[0]


@dataclass(frozen=True)
class Shard:
    name: str
    split: str
    records: int
    size: int  # bytes

    def records_path(self, folder: Path) -> Path:
        return folder / SHARD_FOLDER / f"{self.name}.tfrecord"

    def index_path(self, folder: Path) -> Path:
        return folder / SHARD_FOLDER / f"{self.name}.json"


@dataclass(frozen=True)
class ShardIndex:
    """Stands beside each shard, so that captions can be read and features reused without a pass over it."""

    shard: Shard
    features: str  # the identity of the encoder
    entries: list[Entry]
    spans: list[tuple[int, int]]  # each record's offset and length
    skipped: dict[str, str]  # image -> why it has no record

    @classmethod
    def read(cls, path: Path) -> "ShardIndex":
        try:
            stored = json.loads(path.read_bytes())
            entries = [Entry(**entry) for entry in stored["entries"]]
            return cls(**stored | {"shard": Shard(**stored["shard"]), "entries": entries})
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is missing or damaged. Run `vscap prepare` again to repair it.") from error

    def write(self, folder: Path) -> None:
        write_text(self.shard.index_path(folder), json.dumps(self, default=vars, ensure_ascii=False))


@dataclass(frozen=True)
class Manifest:
    folder: Path
    encoder: dict[str, Any]  # says what made the features; `feature_size` is their width
    shards: list[Shard]
    photos: str | None  # the folder that the photos came from
    skipped: dict[str, str]
    training_features: str  # the identity of what encoded the training split
    noise: str | None = None  # for sentences: the file of a matrix N. Reading adds z @ N, for a standard normal z.

    @classmethod
    def read(cls, folder: PathLike) -> "Manifest":
        path = as_path(folder) / MANIFEST_NAME
        if not path.is_file():
            raise InputError(f"{folder} is not a finished data set. Make one with `vscap prepare`.")
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format_version")
            if version <= FORMAT_VERSION:
                return cls(path.parent, **stored | {"shards": [Shard(**s) for s in stored["shards"]]})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{path} is damaged. Run `vscap prepare --overwrite` to repair it.") from error
        raise InputError(f"{folder} has data set format {version}, which is too new. Upgrade keras-vscap.")

    def write(self) -> None:
        stored = {"format_version": self.format_version, **asdict(self)}
        del stored["folder"]
        if not self.is_text:
            del stored["noise"]
        write_text(self.folder / MANIFEST_NAME, json.dumps(stored, indent=1))

    @property
    def is_text(self) -> bool:
        """Whether its records are sentences that stand in for photos."""
        return self.noise is not None

    @property
    def format_version(self) -> int:
        return 2 if self.is_text else 1

    @property
    def digest(self) -> str:
        """Changes with any photo, caption, split or encoder, since shards are named after their contents."""
        return hashlib.sha256(" ".join(shard.name for shard in self.shards).encode()).hexdigest()[:16]

    def check_features(self, wanted: dict[str, Any], reader: str = "the model") -> None:
        if self.encoder["identity"] != wanted["identity"]:
            raise InputError(
                f"{self.folder} holds other features ({_summary(self.encoder)}) than {reader} reads "
                f"({_summary(wanted)}). Prepare the data with {reader}'s backbone and regions."
            )

    def count(self, split: str) -> int:
        return sum(shard.records for shard in self.shards if shard.split == split)

    def entries(self, split: str) -> Iterator[Entry]:
        for shard in self._shards_of(split):
            yield from ShardIndex.read(shard.index_path(self.folder)).entries

    def record_files(self, split: str) -> list[str]:
        """The split's files, checked to be whole."""
        shards = self._shards_of(split)
        for shard in shards:
            if not is_whole(shard, self.folder):
                raise InputError(
                    f"{shard.records_path(self.folder)} is missing or cut off. Run `vscap prepare` again to repair it."
                )
        return [str(shard.records_path(self.folder)) for shard in shards]

    def _shards_of(self, split: str) -> list[Shard]:
        if not self.count(split):
            present = ", ".join(name for name in SPLITS if self.count(name))
            raise InputError(f"{self.folder} has no {split!r} split. It has: {present}.")
        return [shard for shard in self.shards if shard.split == split]


def is_whole(shard: Shard, folder: Path) -> bool:
    path = shard.records_path(folder)
    return path.is_file() and path.stat().st_size == shard.size


def _summary(encoder: dict[str, Any]) -> str:
    regions = " ".join(str(value) for value in list(encoder["regions"].values())[:2])
    return f"{encoder['backbone']}, {regions}, {encoder['identity']}"
