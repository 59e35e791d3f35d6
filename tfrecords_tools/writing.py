"""Turns captions and a source of features into a data set."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tfrecords_tools.captions import Caption
from tfrecords_tools.copies import find_copies
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, as_path, sole_writer, visible_entries
from tfrecords_tools.holdout import MIN_PHOTOS, Sizes, hold_out
from tfrecords_tools.manifest import MANIFEST_NAME, SHARD_FOLDER, SPLITS, Entry, Manifest, ShardIndex
from tfrecords_tools.noise import write_noise
from tfrecords_tools.shards import ShardPlan, ShardStore, shard_name
from tfrecords_tools.sources import FeatureSource
from tfrecords_tools.splits import Splits

logger = logging.getLogger(__name__)

SHARD_RECORDS = 256  # little is lost to an interruption, and shuffling the shards mixes well
SHARD_FILE = re.compile(r"(train|val|test)-[0-9a-f]{16}\.(tfrecord|json)|noise-[0-9a-f]{16}\.npy")

Spread = Callable[[ShardStore, Sequence[ShardPlan]], None]  # has other processes `ensure` these parts


def write_dataset(
    captions: Sequence[Caption],
    splits: Splits,
    source: FeatureSource,
    out: PathLike,
    *,
    sizes: Sizes | None = None,
    encoder: dict[str, Any] | None = None,
    spread: Spread | None = None,
    noise: np.ndarray | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Writes the images that `splits` names. The same call carries on after an interruption.

    `sizes` are those of the splits that we choose. `encoder` describes the encoder that `source` is a quicker
    stand-in for, if it is one. With `noise`, the images are sentences that stand in for photos.
    """
    folder, unit = check_destination(out), "photos" if noise is None else "sentences"
    usable, skipped = _gather(captions, splits, source)
    _require_most(skipped, len(splits))
    earlier = _earlier_splits(folder)
    can_leak = (
        sizes or len(usable) >= MIN_PHOTOS or not {"val", "test"}.isdisjoint([*splits.values(), *earlier.values()])
    )
    copies = find_copies(usable, source.photos if can_leak else None)
    chosen = hold_out(splits, _drawn_as(usable, copies, earlier), sizes or {}, earlier)
    entries = {split: [entry for entry in usable if chosen[entry.image] == split] for split in SPLITS}
    _report_shared_photos(entries, copies)
    plan = [
        (split, entries[split][start : start + SHARD_RECORDS])
        for split in SPLITS
        for start in range(0, len(entries[split]), SHARD_RECORDS)
    ]

    with sole_writer(folder):
        if (folder / MANIFEST_NAME).exists() and not overwrite:
            planned = [shard_name(split, part, source) for split, part in plan]
            if planned != [shard.name for shard in Manifest.read(folder).shards]:
                raise InputError(
                    f"{folder} holds a different data set. Choose another --out, or add --overwrite "
                    f"to update it; {unit} that it already holds are not encoded again."
                )
        store, shards = ShardStore(folder, source), []
        if spread and (missing := [(split, part) for split, part in plan if not store.has(split, part)]):
            spread(store, missing)
            for split, part in missing:
                store.receive(split, part)
        with tqdm(total=len(splits) - len(skipped), unit=f" {unit}", desc="Encoding", disable=None) as progress:
            for split, part in plan:
                index = store.ensure(split, part, progress.update)
                shards.append(index.shard)
                skipped |= index.skipped
        _require_most(skipped, len(splits))
        photos = source.photos and str(as_path(source.photos).resolve())
        manifest = Manifest(
            folder=folder,
            encoder=encoder or source.description,
            shards=shards,
            photos=photos,
            skipped=skipped,
            training_features=source.description["identity"],
            noise=None if noise is None else write_noise(folder, noise),
        )
        manifest.write()
        _remove_other_shards(manifest)
    if skipped:
        logger.warning(
            "Skipped %d of %d photos; %s lists them all. %s",
            *(len(skipped), len(splits), MANIFEST_NAME, _name_skipped(skipped)),
        )
    return manifest


def check_destination(out: PathLike) -> Path:
    folder = as_path(out)
    if (present := visible_entries(folder)) and not _is_ours(folder):
        raise InputError(f"{folder} holds other files ({some_of(present)}). Choose a new or empty --out.")
    return folder


def _gather(captions: Sequence[Caption], splits: Splits, source: FeatureSource) -> tuple[list[Entry], dict[str, str]]:
    by_image = defaultdict(list)
    for caption in captions:
        if caption.image in splits:
            by_image[caption.image].append(caption)
    entries, skipped = [], {}
    # Hashed order mixes files that are sorted by subject.
    for image in sorted(by_image, key=lambda name: hashlib.sha256(name.encode()).digest()):
        own = by_image[image]
        try:
            digest = source.digest(image, own[0].image_id)
        except InputError as error:
            skipped[image] = str(error)
            continue
        written = [caption for caption in own if caption.text]  # a test server's photos have none
        texts, styles = [caption.text for caption in written], [caption.style or "" for caption in written]
        entries.append(Entry(image, own[0].image_id, texts, styles, digest))
    return entries, skipped


def _earlier_splits(folder: Path) -> dict[str, str]:
    """Those of the data set in `folder`, if there is one, by image and by digest. What is damaged is chosen again."""
    splits: dict[str, str] = {}
    with suppress(InputError):
        for shard in reversed(Manifest.read(folder).shards):  # train last, so that it wins among copies
            with suppress(InputError):
                index = ShardIndex.read(shard.index_path(folder))
                known = [name for entry in index.entries for name in (entry.image, entry.photo)]
                splits |= dict.fromkeys([*known, *index.skipped], shard.split)
    return splits


def _drawn_as(entries: Sequence[Entry], copies: Mapping[str, int], earlier: Mapping[str, str]) -> dict[str, str]:
    """For each image, the digest that decides its split. Copies share one, unless an earlier split parted them."""
    leaders: dict[int, str] = {}
    # A new copy follows one that is in training, and else any that has a split.
    for photo in sorted(copies, key=lambda photo: (earlier.get(photo) != "train", photo not in earlier, photo)):
        leaders.setdefault(copies[photo], photo)
    digests = {}
    for entry in entries:
        leader = leaders[copies[entry.photo]]
        is_parted = entry.photo in earlier and earlier[entry.photo] != earlier[leader]
        digests[entry.image] = entry.photo if is_parted else leader
    return digests


def _require_most(skipped: Mapping[str, str], total: int) -> None:
    if not total:
        raise InputError("No captioned photo is in any split. Check the list files.")
    if len(skipped) > total / 2:
        raise InputError(f"{len(skipped)} of {total} photos cannot be used. {_name_skipped(skipped, 2)}")


def _name_skipped(skipped: Mapping[str, str], limit: int = 5) -> str:
    return some_of(((why if image in why else f"{image}: {why}").rstrip(".") for image, why in skipped.items()), limit)


def _report_shared_photos(entries: Mapping[str, list[Entry]], copies: Mapping[str, int]) -> None:
    first_seen: dict[int, tuple[str, str]] = {}
    shared = []
    for split in SPLITS:
        for entry in entries[split]:
            other_split, other = first_seen.setdefault(copies[entry.photo], (split, entry.image))
            if other_split != split:
                shared.append(f"{other} ({other_split}) = {entry.image} ({split})")
    if shared:
        logger.warning("Your splits put copies of a photo apart, which flatters the scores: %s", some_of(shared))


def _remove_other_shards(manifest: Manifest) -> None:
    names = {shard.name for shard in manifest.shards}
    for path in (manifest.folder / SHARD_FOLDER).iterdir():
        if SHARD_FILE.fullmatch(path.name) and path.stem not in names and path.name != manifest.noise:
            path.unlink()


def _is_ours(folder: Path) -> bool:
    """Another program's `shards` and manifest must not be taken for a data set's."""
    shards = [SHARD_FILE.fullmatch(name) for name in visible_entries(folder / SHARD_FOLDER)]
    return any(shards) or (visible_entries(folder) == [SHARD_FOLDER] and not shards)
