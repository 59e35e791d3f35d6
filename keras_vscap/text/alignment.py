"""Which words of one set of captions stand for which of another, learnt from pairs that describe one photo."""

import numpy as np
from scipy import sparse

from keras_vscap.text import FIRST_WORD, PAD

ROUNDS = 5
DIAGONAL_PULL = 2.0  # towards the word that is as far along its own caption
UNALIGNED_SHARE = 0.1


def align(sources: np.ndarray, targets: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each source token accounts for each target token, by IBM Model 2 with a diagonal prior.

    `sources` and `targets` are token ids [pairs, length]. The result has `shape`: [source ids, target ids].
    """
    is_source, is_target = sources >= FIRST_WORD, targets >= FIRST_WORD
    is_source[:, -1] = True  # the last place is always an end or padding, and takes what no word accounts for
    pair, target_place, source_place = np.nonzero(is_target[:, :, None] & is_source[:, None, :])
    source, target = sources[pair, source_place], targets[pair, target_place]
    source = np.where(source < FIRST_WORD, PAD, source)

    distance = np.abs(source_place / is_source.sum(axis=1)[pair] - target_place / is_target.sum(axis=1)[pair])
    occurrence = pair * targets.shape[1] + target_place
    prior = _shares(np.exp(-DIAGONAL_PULL * distance), occurrence)
    prior[source == PAD] = UNALIGNED_SHARE

    cells, cell = np.unique(source.astype(np.int64) * shape[1] + target, return_inverse=True)
    rows, columns = np.divmod(cells, shape[1])
    counts: np.ndarray = np.ones(len(cells))
    for _ in range(ROUNDS):
        counts = np.bincount(cell, _shares(prior * _shares(counts, rows)[cell], occurrence))
    return sparse.csr_array((counts, (rows, columns)), shape)


def _shares(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values / np.bincount(groups, values)[groups]
