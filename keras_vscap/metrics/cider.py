"""CIDEr-D (Vedantam et al. 2015), which pycocoevalcap and most papers call CIDEr."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keras_vscap.metrics.ngrams import look_up
from keras_vscap.metrics.overlap import Counted, Overlap, References

LENGTH_SIGMA = 6.0
SCALE = 10.0


@dataclass(frozen=True)
class IDF:
    """Inverse document frequencies: ln(images) − ln(images whose references have the n-gram)."""

    keys: np.ndarray  # sorted
    weights: np.ndarray
    default: float
    # False if all images use the same n-grams, as a single image does. Every caption then scores 0.
    tells_images_apart: bool

    @classmethod
    def count(cls, keys: np.ndarray, images: int) -> "IDF":
        """`keys` has each n-gram once for every image that uses it. It is sorted in place to save memory."""
        keys.sort()
        # Most n-grams occur in one image. They weigh the same as unseen ones, so need no entry.
        repeated, repeats = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
        frequencies = repeats + 1
        tells_images_apart = images > 1 and len(keys) > int(frequencies[frequencies == images].sum())
        return cls(repeated, np.log(images / frequencies), math.log(max(1, images)), tells_images_apart)

    def of(self, keys: np.ndarray) -> np.ndarray:
        return look_up(self.keys, self.weights, keys, self.default)


class Cider:
    """Scores captions with the document frequencies of the references themselves."""

    def __init__(self, blocks: Sequence[References]) -> None:
        keys = bytearray()  # it grows in place, where joining arrays would need a second copy
        for block in blocks:
            for counted in block.by_order():
                keys += _once_for_each_image(counted, block).tobytes()
        self.idf = IDF.count(np.frombuffer(keys, np.int64), images=sum(len(block.per_image) for block in blocks))
        self._norms = {block: self._norms_of(block) for block in blocks}

    def _norms_of(self, references: References) -> np.ndarray:
        """[references, orders]."""
        squares = [
            np.bincount(owners, (counts * self.idf.of(keys)[numbers]) ** 2, len(references.images))
            for keys, numbers, owners, counts in references.by_order()
        ]
        return np.sqrt(np.column_stack(squares))

    def per_image(self, overlap: Overlap) -> np.ndarray:
        references, ngrams, common = overlap.references, overlap.ngrams, overlap.common
        weights = self.idf.of(ngrams.keys)
        products = common.totals(overlap.shared * common.counts * weights[overlap.rows] ** 2)
        norms = np.sqrt(ngrams.totals((ngrams.counts * weights) ** 2))[references.images] * self._norms[references]
        similarities = products / np.where(norms > 0, norms, 1)  # [references, orders]

        gaps = overlap.lengths[references.images] - references.lengths
        scores = similarities.mean(axis=1) * np.exp(-(gaps**2) / (2 * LENGTH_SIGMA**2))
        return SCALE * np.add.reduceat(scores, references.firsts) / references.per_image


def _once_for_each_image(counted: Counted, references: References) -> np.ndarray:
    pairs = counted.numbers * len(references.per_image) + references.images[counted.owners]  # sorted
    return counted.keys[counted.numbers[np.diff(pairs, prepend=-1) > 0]]
