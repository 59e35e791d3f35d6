"""Reads the caption graph's outputs, whatever ran it. Loads without TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.text import as_text


class Trace(NamedTuple):
    """One image's best caption, with what lies behind it."""

    caption: Candidate
    words: list[str]
    attention: np.ndarray | None  # [words, regions]
    attributes: np.ndarray  # as they were detected


def read_captions(outputs: Mapping[str, np.ndarray], tag_names: Sequence[str] = ()) -> list[Candidate]:
    """From one image's outputs to its captions, the best first. An older export has fewer outputs."""
    keywords = tuple(dict.fromkeys(filter(None, map(as_text, outputs.get("keywords", [])))))

    def caption(rank: int) -> Candidate:
        tags = outputs["tags"][rank][_first_tokens(outputs, rank)] if "tags" in outputs and tag_names else []
        return Candidate(
            text=as_text(outputs["text"][rank]),
            score=float(outputs["score"][rank]) if "score" in outputs else None,
            tags=tuple(tag_names[tag] for tag in tags),
            confidence=float(outputs["confidence"][rank]) if "confidence" in outputs else None,
            keywords=keywords,
        )

    return [caption(rank) for rank, is_found in enumerate(outputs.get("is_found", [True])) if is_found or rank == 0]


def read_trace(outputs: Mapping[str, np.ndarray], tag_names: Sequence[str]) -> Trace:
    """From one image's outputs, with their notes."""
    numbers, first_tokens = outputs["word_numbers"][0], _first_tokens(outputs, 0)
    by_token = outputs["text"][0].reshape(len(numbers), -1)
    return Trace(
        caption=read_captions(outputs, tag_names)[0],
        words=[as_text(by_token[numbers == number]).strip() for number in numbers[first_tokens]],
        attention=outputs["attention"][0][first_tokens] if "attention" in outputs else None,
        attributes=outputs["attributes"],
    )


def by_image(outputs: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    return [{name: values[image] for name, values in outputs.items()} for image in range(len(outputs["text"]))]


def _first_tokens(outputs: Mapping[str, np.ndarray], rank: int) -> np.ndarray:
    """A word's notes are those of its first token."""
    return np.flatnonzero(np.diff(outputs["word_numbers"][rank], prepend=0) > 0)
