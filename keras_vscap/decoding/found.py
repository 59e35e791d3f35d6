"""Reads what a search found, whether TensorFlow or LiteRT ran it. Loads without TensorFlow."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.text import as_text


def read_candidates(found: Mapping[str, np.ndarray], tag_names: Sequence[str]) -> list[list[Candidate]]:
    """From the outputs of `Search.spelled` to each image's captions, the best first."""

    def candidate(place: tuple[int, int]) -> Candidate:
        tags = found["tags"][place][: found["word_count"][place]] if "tags" in found else []
        return Candidate(
            text=as_text(found["text"][place]),
            score=float(found["scores"][place]),
            tags=tuple(tag_names[tag] for tag in tags),
            confidence=float(found["confidence"][place]),
        )

    return [
        [candidate((image, rank)) for rank, is_filled in enumerate(row) if rank == 0 or is_filled]
        for image, row in enumerate(found["filled"])
    ]
