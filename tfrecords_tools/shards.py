"""Writes one shard, reusing the features that a folder already holds."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from tfrecords_tools import examples
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import replacing, visible_entries
from tfrecords_tools.manifest import SHARD_FOLDER, Entry, Shard, ShardIndex, is_whole
from tfrecords_tools.records import Regions
from tfrecords_tools.sources import FeatureSource

RECORD_HEADER, RECORD_FOOTER = 12, 4  # bytes of TFRecord framing

ShardPlan = tuple[str, Sequence[Entry]]  # a split, and what one shard of it is to hold


def shard_name(split: str, entries: Sequence[Entry], source: FeatureSource) -> str:
    """Named after its contents, so that a finished shard is known again and no other is overwritten."""
    contents = json.dumps([source.description["identity"], [vars(entry) for entry in entries]])
    return f"{split}-{hashlib.sha256(contents.encode()).hexdigest()[:16]}"


class ShardStore:
    """The whole shards in a folder, from finished and interrupted runs alike."""

    def __init__(self, folder: Path, source: FeatureSource) -> None:
        self._folder = folder
        self._source = source
        self._finished: set[str] = set()
        self._places: dict[str, tuple[Path, int, int]] = {}  # digest -> file, offset, length
        (folder / SHARD_FOLDER).mkdir(parents=True, exist_ok=True)
        for name in visible_entries(folder / SHARD_FOLDER):
            if name.endswith(".json"):
                with suppress(InputError):  # a damaged shard is written again
                    self._adopt(ShardIndex.read(folder / SHARD_FOLDER / name))

    def _adopt(self, index: ShardIndex) -> None:
        if index.features != self._source.description["identity"] or not _is_intact(index.shard, self._folder):
            return
        self._finished.add(index.shard.name)
        path = index.shard.records_path(self._folder)
        for entry, (offset, length) in zip(index.entries, index.spans, strict=True):
            self._places[entry.digest] = (path, offset, length)

    def has(self, split: str, entries: Sequence[Entry]) -> bool:
        return self._planned(split, entries).name in self._finished

    def receive(self, split: str, entries: Sequence[Entry]) -> None:
        """Takes note of a shard that a copy of this store wrote in another process."""
        path = self._planned(split, entries).index_path(self._folder)
        if not path.is_file() or not is_whole(shard := ShardIndex.read(path).shard, self._folder):
            raise InputError(f"The workers' shards are not in {self._folder}. Give an --out that they all reach.")
        self._finished.add(shard.name)

    def ensure(self, split: str, entries: Sequence[Entry], advance: Callable[[int], object]) -> ShardIndex:
        """The shard of these entries, written unless it is there already. `advance` counts finished images."""
        shard = self._planned(split, entries)
        if shard.name in self._finished:
            advance(len(entries))
            return ShardIndex.read(shard.index_path(self._folder))

        fresh = self._source.regions([entry for entry in entries if entry.digest not in self._places])
        written, spans, skipped, size = [], [], {}, 0
        with replacing(shard.records_path(self._folder)) as temporary, tf.io.TFRecordWriter(str(temporary)) as writer:
            for entry in entries:
                regions = self._stored(entry) if entry.digest in self._places else next(fresh)
                advance(1)
                try:
                    if isinstance(regions, InputError):
                        raise regions
                    record = examples.serialize(entry, regions)
                except InputError as error:
                    skipped[entry.image] = str(error)
                    continue
                writer.write(record)
                written.append(entry)
                spans.append((size + RECORD_HEADER, len(record)))
                size += RECORD_HEADER + len(record) + RECORD_FOOTER
        shard = replace(shard, records=len(written), size=size)
        index = ShardIndex(shard, self._source.description["identity"], written, spans, skipped)
        index.write(self._folder)
        return index

    def _planned(self, split: str, entries: Sequence[Entry]) -> Shard:
        return Shard(shard_name(split, entries, self._source), split, records=0, size=0)

    def _stored(self, entry: Entry) -> Regions:
        path, offset, length = self._places[entry.digest]
        with path.open("rb") as shard:
            shard.seek(offset)
            return examples.stored_regions(shard.read(length))


def _is_intact(shard: Shard, folder: Path) -> bool:
    """Reading checks each record's checksum, so that damage is never copied on."""
    if not is_whole(shard, folder):
        return False
    try:
        return sum(1 for _ in tf.data.TFRecordDataset(str(shard.records_path(folder)))) == shard.records
    except tf.errors.DataLossError:
        return False
