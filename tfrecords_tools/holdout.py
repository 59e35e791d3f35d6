"""Chooses validation and test photos, where the user has not."""

import hashlib
import logging
from collections.abc import Mapping

from tfrecords_tools.errors import InputError
from tfrecords_tools.splits import Splits

logger = logging.getLogger(__name__)

MIN_PHOTOS = 50  # a smaller set is all for training
# Each of val and test gets about this many photos, within these shares. The share only falls as a set
# grows, so growth never brings a training photo under it.
USUAL_SIZE, MIN_SHARE, MAX_SHARE = 100, 0.05, 0.15
MIN_VAL_SIZE, MIN_VAL_FROM = 20, 100  # with fewer validation photos, no epoch can be chosen

Sizes = Mapping[str, float]  # val or test -> a number of photos, or a share of them


def held_out_sizes(val: float | None, test: float | None, stated: Splits) -> Sizes:
    """Those that were given, checked."""
    sizes = {split: size for split, size in (("val", val), ("test", test)) if size is not None}
    for split, size in sizes.items():
        if not (0 <= size < 1 or (size >= 1 and size % 1 == 0)):
            raise InputError(f"--{split}-size must be a whole number of photos, or a share below 1, not {size:g}.")
        if split in stated.values():
            raise InputError(f"Your lists, captions or folders already give a {split} split. Leave out --{split}-size.")
    return sizes


def hold_out(stated: Splits, photos: Mapping[str, str], sizes: Sizes, earlier: Mapping[str, str]) -> dict[str, str]:
    """Each image's split. Copies of a photo stay together, and no earlier training photo is held out.

    Args:
        stated: The user's own splits. Training photos among them are held out only to meet `sizes`.
        photos: Each image's digest, which copies share.
        sizes: Those that the user chose.
        earlier: The splits of the data set that is being updated, by image and by digest.
    """
    movable = {None, "train"} if sizes else {None}
    fixed = {photo for image, photo in photos.items() if stated[image] not in movable}
    chosen: dict[str, str | None] = {}  # photo -> split; None while it is new
    for image, photo in photos.items():
        if photo not in fixed and chosen.get(photo) != "train":
            chosen[photo] = earlier.get(photo) or earlier.get(image) or chosen.get(photo)

    total = len(set(photos.values()))
    for split in ("val", "test"):
        kept = [photo for photo in chosen if chosen[photo] == split]
        draws = {photo: _draw(photo, split) for photo in chosen if chosen[photo] is None}
        if split in sizes:
            size = _count(sizes[split], total)
        else:
            size = _usual_size(split, len(kept), draws, total) if None in stated.values() else len(kept)
        candidates = kept + sorted(draws, key=draws.__getitem__)
        chosen |= dict.fromkeys(kept, "train") | dict.fromkeys(candidates[:size], split)
        if split in sizes and len(candidates) < size and "train" in chosen.values():
            logger.warning(
                "The %s split has %d photos, not %d, since training photos stay so. To split afresh, use a new --out.",
                *(split, len(candidates), size),
            )

    splits = {image: chosen.get(photo) or stated[image] or "train" for image, photo in photos.items()}
    if sizes and "train" not in splits.values():
        raise InputError(f"That leaves none of the {total} photos for training. Lower --val-size or --test-size.")
    return splits


def _draw(photo: str, split: str) -> float:
    """A photo's lasting number in 0..1; the lowest are held out. Val and test count from opposite ends."""
    number = int.from_bytes(hashlib.sha256(photo.encode()).digest()[:6]) / 2**48
    return number if split == "val" else 1 - number


def _count(size: float, total: int) -> int:
    return max(1, round(size * total)) if 0 < size < 1 else int(size)


def _usual_size(split: str, kept: int, draws: Mapping[str, float], total: int) -> int:
    if total < MIN_PHOTOS:
        return kept
    share = min(max(USUAL_SIZE / total, MIN_SHARE), MAX_SHARE)
    size = kept + sum(draw < share for draw in draws.values())
    return max(size, MIN_VAL_SIZE) if split == "val" and total >= MIN_VAL_FROM else size
