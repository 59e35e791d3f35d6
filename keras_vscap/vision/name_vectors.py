"""The vectors by which names are recognised. They are cached, and then load without TensorFlow."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_vscap.text.names import article
from keras_vscap.text.own_names import OwnNames
from keras_vscap.utils.cache import converted
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.weights import HUB_MODELS

logger = logging.getLogger(__name__)

TEXT_BACKBONE = "siglip2-base"  # the one whose whole-photo vector lies among its text tower's
NAMES_AT_ONCE = 64


def reads_text(encoder: EncoderDescription) -> bool:
    return encoder.checksum == HUB_MODELS[TEXT_BACKBONE].checksum


def text_vectors(texts: Sequence[str]) -> np.ndarray:
    """Of unit length: [names, size]."""
    prompts = [f"this is a photo of {article(text)} {text}." for text in texts]

    def read() -> np.ndarray:
        from keras_vscap.vision.text_tower import TextTower

        tower = TextTower(expected=len(prompts), alike=())
        starts = _with_progress(range(0, len(prompts), NAMES_AT_ONCE), f"Reading {len(texts):,} names")
        return np.concatenate([tower(prompts[first : first + NAMES_AT_ONCE]) for first in starts])

    return _cached(hashlib.sha256("\n".join(prompts).encode()).hexdigest(), len(texts), read)


def example_vectors(names: OwnNames, encode_photo: Callable[[Any], Any], encoder_key: str) -> np.ndarray:
    """The mean whole-photo vector of each name's examples: [names, size]."""

    def read() -> np.ndarray:
        groups = _with_progress(names.examples, f"Reading the examples of {len(names.texts):,} names")
        return np.array([np.mean([encode_photo(photo)["regions"][0, 0] for photo in group], 0) for group in groups])

    return _cached(f"{names.digest} {encoder_key}", len(names.texts), read)


def _cached(key: str, count: int, read: Callable[[], np.ndarray]) -> np.ndarray:
    stored = converted("names", key, lambda: read().astype("<f2").tobytes())
    return np.frombuffer(stored, "<f2").reshape(count, -1).astype(np.float32)


def _with_progress(items: Sequence[Any], doing: str) -> Any:
    from tqdm import tqdm

    logger.info("%s, which is done once.", doing)
    return tqdm(items, desc=doing, disable=None, leave=False)
