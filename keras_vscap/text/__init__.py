"""Between captions and token ids."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

PAD, START, END, UNKNOWN = range(4)
FIRST_WORD = 4
NAME, PLURAL = FIRST_WORD, FIRST_WORD + 1  # only in a vocabulary that starts with `NAME_TOKENS`


def as_text(spelled: "np.ndarray") -> str:
    """From uint8 whose non-zero bytes are UTF-8, as every search and export gives a caption."""
    return spelled[spelled > 0].tobytes().decode()
