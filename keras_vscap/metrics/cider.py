"""CIDEr-D (Vedantam et al. 2015), which pycocoevalcap and most papers call CIDEr."""

from dataclasses import dataclass

import numpy as np

from keras_vscap.metrics.ngrams import Ngrams, look_up
from keras_vscap.metrics.overlap import Overlap, References

LENGTH_SIGMA = 6.0
SCALE = 10.0


@dataclass(frozen=True)
class Rarity:
    """Inverse document frequencies: ln(images) − ln(images whose references have the n-gram)."""

    keys: np.ndarray  # sorted
    weights: np.ndarray
    default: float

    @classmethod
    def count(cls, keys: np.ndarray, images: int) -> "Rarity":
        """`keys` has each n-gram once for every image that uses it."""
        keys, frequencies = np.unique(keys, return_counts=True)
        # Most n-grams occur in one image. They weigh the same as unseen ones, so need no entry.
        repeated = frequencies > 1
        return cls(keys[repeated], np.log(images / frequencies[repeated]), float(np.log(images)))

    def of(self, ngrams: Ngrams) -> np.ndarray:
        return look_up(self.keys, self.weights, ngrams.keys, self.default)


class Cider:
    """Scores captions with the document frequencies of the references themselves."""

    def __init__(self, references: References) -> None:
        self._rarity = Rarity.count(references.image_ngrams.keys, len(references.per_image))
        self._weights = self._rarity.of(references.ngrams)
        self._norms = _norms(references.ngrams, self._weights)

    def per_image(self, overlap: Overlap) -> np.ndarray:
        references = overlap.references
        products = references.ngrams.totals(overlap.shared * references.ngrams.counts * self._weights**2)
        norms = _norms(overlap.ngrams, self._rarity.of(overlap.ngrams))[references.images] * self._norms
        similarities = products / np.where(norms > 0, norms, 1)  # [references, orders]

        gaps = overlap.lengths[references.images] - references.lengths
        scores = similarities.mean(axis=1) * np.exp(-(gaps**2) / (2 * LENGTH_SIGMA**2))
        return SCALE * np.add.reduceat(scores, references.firsts) / references.per_image


def _norms(ngrams: Ngrams, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(ngrams.totals((ngrams.counts * weights) ** 2))
