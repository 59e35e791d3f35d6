"""Changes what the attribute detector reports, before the decoder reads it."""

import difflib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from keras_vscap.decoding.request import Request
from tfrecords_tools.errors import InputError, some_of

STRENGTH = 16.0  # on Flickr8k's validation split, the highest that kept 80% of CIDEr
MAX_STRENGTH = 32.0


@dataclass(frozen=True)
class Edits:
    """A raised attribute is set to `strength`, and a suppressed one to `1 − strength`.

    At 1 these are the ends of a probability, which is all that a model with an attribute gate reads. It takes more to
    sway the others.
    """

    raised: tuple[str, ...] = ()
    suppressed: tuple[str, ...] = ()
    strength: float = STRENGTH

    def __post_init__(self) -> None:
        if not isinstance(self.strength, int | float) or not 1 <= self.strength <= MAX_STRENGTH:
            raise InputError(f"strength must be from 1 to {MAX_STRENGTH:g}, not {self.strength}.")
        if both := [word for word in self.raised if word in self.suppressed]:
            raise InputError(f"{some_of(map(repr, both))} cannot be both raised and suppressed. Choose one.")

    @classmethod
    def of(
        cls,
        raised: str | Sequence[str] = (),
        suppressed: str | Sequence[str] = (),
        swapped: Mapping[str, str] | None = None,
        strength: float = STRENGTH,
    ) -> "Edits":
        """A swap suppresses the old word and raises the new one."""
        swapped = swapped or {}
        return cls(_keys(raised, *swapped.values()), _keys(suppressed, *swapped), strength)

    @property
    def values(self) -> dict[str, float]:
        return dict.fromkeys(self.raised, self.strength) | dict.fromkeys(self.suppressed, 1 - self.strength)

    def as_request(self, words: Sequence[str]) -> Request:
        """For a model whose attributes are `words`."""
        for word in self.values:
            if word not in words:
                close = difflib.get_close_matches(word, words)
                advice = f"Did you mean {some_of(map(repr, close))}?" if close else f"It has {some_of(words)}."
                raise InputError(f"This model has no attribute {word!r}. {advice}")
        values = self.values
        return {
            "edits": np.array([values.get(word, 0) for word in words], np.float32),
            "is_edited": np.array([word in values for word in words]),
        }

    def apply(self, probabilities: np.ndarray, words: Sequence[str]) -> np.ndarray:
        """An edited copy of [..., attributes], whose columns stand for `words`."""
        request = self.as_request(words)
        return np.where(request["is_edited"], request["edits"], probabilities)


def _keys(words: str | Sequence[str], *more: str) -> tuple[str, ...]:
    """Each word once, spelled as a vocabulary looks it up."""
    given = [*([words] if isinstance(words, str) else words), *more]
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", word).strip().lower() for word in given))
