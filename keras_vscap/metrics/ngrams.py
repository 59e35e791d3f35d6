"""N-grams as 64-bit keys, and their counts. The reports and the rewards in the graph share these keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_ORDER = 4
PADDING = 0

# An n-gram's key is a polynomial in its word ids, modulo 2**64. The factors are arbitrary odd numbers.
WORD_FACTOR = 0x5851F42D4C957F2D
# Adding owner × this to a key lets one sort or look-up serve all captions, or all images, at once.
OWNER_FACTOR = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Ngrams:
    """A row for each distinct n-gram of each owner (a caption or an image), sorted by `owned_keys`."""

    keys: np.ndarray
    orders: np.ndarray  # n − 1
    owners: np.ndarray
    counts: np.ndarray
    owner_count: int

    @classmethod
    def count(cls, words: np.ndarray, sizes: np.ndarray) -> "Ngrams":
        """Counts in a flat run of ids, where padding ends each caption and owner i has `sizes[i]` ids."""
        owner_of_word = np.repeat(np.arange(len(sizes)), sizes)
        starts = np.flatnonzero(words != PADDING)
        keys = words[starts].astype(np.int64)
        found = [(keys, starts)]
        for offset in range(1, MAX_ORDER):
            following = words[starts + offset]
            goes_on = following != PADDING
            keys, starts = (keys * WORD_FACTOR + following)[goes_on], starts[goes_on]
            found.append((keys, starts))

        orders = np.repeat(np.arange(MAX_ORDER), [len(keys) for keys, _ in found])
        keys, starts = map(np.concatenate, zip(*found, strict=True))
        owners = owner_of_word[starts]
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
    rows = np.searchsorted(sorted_keys, keys)  # may be one past the end
    return np.where(np.append(sorted_keys, 0)[rows] == keys, np.append(values, default)[rows], default)


def flatten(captions: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Captions as `Ngrams.count` takes them. A padded matrix would grow with the one longest caption."""
    words = np.array([word for caption in captions for word in (*caption, PADDING)], np.int64)
    return words, np.array([len(caption) + 1 for caption in captions])
