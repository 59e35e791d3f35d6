"""Which n-grams a system's captions have in common with their references."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_vscap.metrics.ngrams import MAX_ORDER, OWNER_FACTOR, Ngrams, Occurrences, flatten, look_up


class Counted(NamedTuple):
    """The n-grams of one order. After `keys`, each has a row for each distinct n-gram of each reference, sorted."""

    keys: np.ndarray  # distinct and sorted
    numbers: np.ndarray  # places in `keys`
    owners: np.ndarray
    counts: np.ndarray


class References:
    """The references of some images as one run of word ids. They are numbered image by image."""

    def __init__(self, captions_by_image: Sequence[Sequence[Sequence[str]]], ids: Mapping[str, int]) -> None:
        self.per_image = np.array([len(captions) for captions in captions_by_image])
        self.images = np.repeat(np.arange(len(self.per_image)), self.per_image)  # [references]
        self.firsts = np.cumsum(self.per_image) - self.per_image  # [images]

        self._ids = ids
        self._words, sizes = flatten([caption for captions in captions_by_image for caption in captions], self._ids)
        self.lengths = sizes - 1
        self._owners = np.repeat(np.arange(len(sizes)), sizes)  # each word's reference

    def by_order(self) -> Iterator[Counted]:
        for found in Occurrences.by_order(self._words):
            keys, uses = np.unique(found.keys, return_counts=True)
            numbers = np.repeat(np.arange(len(keys)), uses)
            yield Counted(keys, *self._count(numbers, found.ends[np.argsort(found.keys)]))

    def _count(self, numbers: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the numbers of the n-grams at `places`: each distinct pair of number and reference, and its count."""
        pairs, counts = np.unique(numbers * len(self.images) + self._owners[places], return_counts=True)
        return *np.divmod(pairs, len(self.images)), counts

    def overlap(self, captions: Sequence[Sequence[str]]) -> "Overlap":
        """Compares one caption for each image with that image's references."""
        words, sizes = flatten(captions, self._ids)
        ngrams = Ngrams.count(words, sizes)
        owned_keys, numbers = ngrams.owned_keys, np.arange(len(ngrams.keys))

        found, matches = Occurrences.of_words(self._words), []
        for _ in range(MAX_ORDER):
            theirs = found.keys + self.images[self._owners[found.ends]] * OWNER_FACTOR
            rows = look_up(owned_keys, numbers, theirs, default=-1)
            found = found.where(rows >= 0)  # only a shared n-gram can start a longer one
            matches.append(self._count(rows[rows >= 0], found.ends))
            found = found.extended(self._words)

        rows, owners, counts = map(np.concatenate, zip(*matches, strict=True))
        common = Ngrams(ngrams.keys[rows], ngrams.orders[rows], owners, counts, len(self.images))
        return Overlap(self, ngrams, sizes - 1, common, rows, np.minimum(ngrams.counts[rows], counts))


@dataclass(frozen=True)
class Overlap:
    references: References
    ngrams: Ngrams  # of the system's captions
    lengths: np.ndarray  # [images]
    common: Ngrams  # those of each reference that its image's caption has too
    rows: np.ndarray  # for each row of `common`, the same n-gram's row in `ngrams`
    shared: np.ndarray  # for each row of `common`, the smaller of the two counts
