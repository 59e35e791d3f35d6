"""CIDEr-D (Vedantam et al. 2015), which pycocoevalcap and most papers call CIDEr."""

import math
from dataclasses import dataclass

import numpy as np

from keras_vscap.metrics.ngrams import Ngrams, look_up
from keras_vscap.metrics.overlap import Overlap, References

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

    def of(self, ngrams: Ngrams) -> np.ndarray:
        return look_up(self.keys, self.weights, ngrams.keys, self.default)


class Cider:
    """Scores captions with the document frequencies of the references themselves."""

    def __init__(self, references: References) -> None:
        self.idf = IDF.count(references.image_ngrams.keys.copy(), len(references.per_image))
        self._weights = self.idf.of(references.ngrams)
        self._norms = _norms(references.ngrams, self._weights)

    def per_image(self, overlap: Overlap) -> np.ndarray:
        references = overlap.references
        products = references.ngrams.totals(overlap.shared * references.ngrams.counts * self._weights**2)
        norms = _norms(overlap.ngrams, self.idf.of(overlap.ngrams))[references.images] * self._norms
        similarities = products / np.where(norms > 0, norms, 1)  # [references, orders]

        gaps = overlap.lengths[references.images] - references.lengths
        scores = similarities.mean(axis=1) * np.exp(-(gaps**2) / (2 * LENGTH_SIGMA**2))
        return SCALE * np.add.reduceat(scores, references.firsts) / references.per_image


def _norms(ngrams: Ngrams, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(ngrams.totals((ngrams.counts * weights) ** 2))
