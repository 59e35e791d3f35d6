"""Which n-grams a system's captions have in common with their references."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keras_vscap.metrics.ngrams import OWNER_FACTOR, Ngrams, flatten, look_up


class References:
    """The references of all images as word ids, counted once. They are numbered image by image."""

    def __init__(self, captions_by_image: Sequence[Sequence[Sequence[int]]]) -> None:
        self.per_image = np.array([len(captions) for captions in captions_by_image])
        self.images = np.repeat(np.arange(len(self.per_image)), self.per_image)  # [references]
        self.firsts = np.cumsum(self.per_image) - self.per_image  # [images]

        words, sizes = flatten([caption for captions in captions_by_image for caption in captions])
        self.lengths = sizes - 1
        self.ngrams = Ngrams.count(words, sizes)
        self.image_ngrams = Ngrams.count(words, np.add.reduceat(sizes, self.firsts))
        self._image_keys = self.ngrams.keys + self.images[self.ngrams.owners] * OWNER_FACTOR

    def overlap(self, captions: Sequence[Sequence[int]]) -> "Overlap":
        """Compares one caption for each image with that image's references."""
        words, sizes = flatten(captions)
        ngrams = Ngrams.count(words, sizes)
        rows = look_up(ngrams.owned_keys, np.arange(len(ngrams.keys)), self._image_keys, default=-1)
        shared = np.minimum(np.append(ngrams.counts, 0)[rows], self.ngrams.counts)
        return Overlap(self, ngrams, sizes - 1, rows, shared)


@dataclass(frozen=True)
class Overlap:
    references: References
    ngrams: Ngrams  # of the system's captions
    lengths: np.ndarray  # [images]
    rows: np.ndarray  # for each row of `references.ngrams`, the same n-gram's row in `ngrams`, or −1
    shared: np.ndarray  # for each row of `references.ngrams`, the smaller of the two counts
