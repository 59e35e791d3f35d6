"""BLEU-1 to BLEU-4 (Papineni et al. 2002), with the closest reference length."""

import numpy as np

from keras_vscap.metrics.ngrams import MAX_ORDER
from keras_vscap.metrics.overlap import Overlap

# pycocoevalcap's smoothing: these are added above and below the line of every ratio.
SMOOTH_ABOVE = 1e-15
SMOOTH_BELOW = 1e-9


def bleu_statistics(overlap: Overlap) -> np.ndarray:
    """For each image: matched n-grams by order, all n-grams by order, and the closest reference length."""
    references, ngrams = overlap.references, overlap.ngrams
    matched = np.zeros_like(ngrams.counts)
    np.maximum.at(matched, overlap.rows, overlap.shared)

    distances = np.abs(references.lengths - overlap.lengths[references.images])
    closest = np.lexsort((references.lengths, distances, references.images))[references.firsts]
    return np.column_stack([ngrams.totals(matched), ngrams.totals(ngrams.counts), references.lengths[closest]])


def bleu_score(statistics: np.ndarray, order: int) -> np.ndarray:
    """BLEU-`order` from one image's statistics or from their sum over many."""
    matched, proposed = statistics[..., :order], statistics[..., MAX_ORDER : MAX_ORDER + order]
    precisions = (matched + SMOOTH_ABOVE) / (proposed + SMOOTH_BELOW)
    shortness = (statistics[..., -1] + SMOOTH_BELOW) / (proposed[..., 0] + SMOOTH_ABOVE)
    return np.exp(np.minimum(0, 1 - shortness)) * precisions.prod(axis=-1) ** (1 / order)
