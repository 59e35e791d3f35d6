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
    found = overlap.rows >= 0
    np.maximum.at(matched, overlap.rows[found], overlap.shared[found])

    distances = np.abs(references.lengths - overlap.lengths[references.images])
    closest = np.lexsort((references.lengths, distances, references.images))[references.firsts]
    return np.column_stack(
        [ngrams.totals(matched), ngrams.totals(ngrams.counts), references.lengths[closest]]
    )


def bleu(statistics: np.ndarray) -> np.ndarray:
    """BLEU-1 to BLEU-4 on the last axis, from one image's statistics or from their sum over many."""
    matched, proposed, reference_length = np.split(statistics, [MAX_ORDER, 2 * MAX_ORDER], axis=-1)
    precisions = (matched + SMOOTH_ABOVE) / (proposed + SMOOTH_BELOW)
    shortness = (reference_length + SMOOTH_BELOW) / (proposed[..., :1] + SMOOTH_ABOVE)
    brevity_penalty = np.exp(np.minimum(0, 1 - shortness))
    return brevity_penalty * np.cumprod(precisions, axis=-1) ** (1 / np.arange(1, MAX_ORDER + 1))
