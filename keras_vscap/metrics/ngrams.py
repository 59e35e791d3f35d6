"""N-grams as 64-bit keys, and their counts. The reports and the rewards in the graph share these keys."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_ORDER = 4
PADDING = 0

# An n-gram's key is a polynomial in its word ids, modulo 2**64. The factors are arbitrary odd numbers.
WORD_FACTOR = 0x5851F42D4C957F2D
# Adding owner × this to a key lets one sort or look-up serve all captions, or all images, at once.
OWNER_FACTOR = 0x2545F4914F6CDD1D


class Occurrences(NamedTuple):
    """N-grams of one order, in a flat run of ids where padding ends each caption."""

    keys: np.ndarray
    ends: np.ndarray  # the place of each one's last word

    @classmethod
    def of_words(cls, words: np.ndarray) -> "Occurrences":
        places = np.flatnonzero(words != PADDING)
        return cls(words[places].astype(np.int64), places)

    @classmethod
    def by_order(cls, words: np.ndarray) -> Iterator["Occurrences"]:
        yield (found := cls.of_words(words))
        for _ in range(1, MAX_ORDER):
            yield (found := found.extended(words))

    def extended(self, words: np.ndarray) -> "Occurrences":
        """Those that go on, each with its next word."""
        following = words[self.ends + 1]
        return Occurrences(self.keys * WORD_FACTOR + following, self.ends + 1).where(following != PADDING)

    def where(self, is_kept: np.ndarray) -> "Occurrences":
        return Occurrences(self.keys[is_kept], self.ends[is_kept])


@dataclass(frozen=True)
class Ngrams:
    """A row for each distinct n-gram of each owner (a caption or an image). `count` sorts them by `owned_keys`."""

    keys: np.ndarray
    orders: np.ndarray  # n − 1
    owners: np.ndarray
    counts: np.ndarray
    owner_count: int

    @classmethod
    def count(cls, words: np.ndarray, sizes: np.ndarray) -> "Ngrams":
        """Counts in a flat run of ids, where padding ends each caption and owner i has `sizes[i]` ids."""
        found = list(Occurrences.by_order(words))
        orders = np.repeat(np.arange(MAX_ORDER), [len(keys) for keys, _ in found])
        keys, ends = map(np.concatenate, zip(*found, strict=True))
        owners = np.repeat(np.arange(len(sizes)), sizes)[ends]
        _, rows, counts = np.unique(keys + owners * OWNER_FACTOR, return_index=True, return_counts=True)
        return cls(keys[rows], orders[rows], owners[rows], counts, len(sizes))

    @property
    def owned_keys(self) -> np.ndarray:
        return self.keys + self.owners * OWNER_FACTOR

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums a value for each row into [owners, orders]."""
        cells = self.owners * MAX_ORDER + self.orders
        return np.bincount(cells, values, self.owner_count * MAX_ORDER).reshape(-1, MAX_ORDER)


def look_up(sorted_keys: np.ndarray, values: np.ndarray, keys: np.ndarray, default: float) -> np.ndarray:
    """The value that goes with each of `keys`, or `default` for those not among `sorted_keys`."""
    if not len(sorted_keys):
        return np.full(len(keys), default)
    rows = np.searchsorted(sorted_keys, keys)  # may be one past the end
    return np.where(sorted_keys.take(rows, mode="clip") == keys, values.take(rows, mode="clip"), default)


def flatten(captions: Sequence[Sequence[str]], ids: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Captions as `Ngrams.count` takes them. A padded matrix would grow with the one longest caption."""
    lengths = np.fromiter(map(len, captions), np.int64)
    words = np.fromiter(map(ids.__getitem__, itertools.chain.from_iterable(captions)), np.int32)
    return np.insert(words, np.cumsum(lengths), PADDING), lengths + 1
