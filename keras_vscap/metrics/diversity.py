"""How varied a system's captions are, which the n-gram scores do not show."""

from collections.abc import Iterable
from dataclasses import dataclass

from keras_vscap.text.scored_words import tokenize

# English words that leave a caption unfinished. Those that can end one ("looks on", "jumps in") are left out.
DANGLING_WORDS = frozenset(
    ["a", "an", "the", "and", "or", "but", "with", "of", "to", "at", "for", "from", "into", "onto"]
    + ["as", "while", "is", "are", "its", "their"]
)


@dataclass(frozen=True)
class Diversity:
    """Shares run from 0 to 1. Captions that differ only in case or punctuation count as the same."""

    distinct_share: float
    novel_share: float | None  # not among the training captions; None without them
    dangling_share: float  # ending on one of DANGLING_WORDS
    words_used: int
    mean_length: float

    @classmethod
    def of(cls, captions: Iterable[str], training_captions: Iterable[str] | None = None) -> "Diversity":
        sentences = [tuple(tokenize(caption)) for caption in captions]
        novel_share = None
        if training_captions is not None:
            novel = set(sentences).difference(tuple(tokenize(caption)) for caption in training_captions)
            novel_share = sum(words in novel for words in sentences) / len(sentences)
        return cls(
            distinct_share=len(set(sentences)) / len(sentences),
            novel_share=novel_share,
            dangling_share=sum(words[-1] in DANGLING_WORDS for words in sentences if words) / len(sentences),
            words_used=len({word for words in sentences for word in words}),
            mean_length=sum(map(len, sentences)) / len(sentences),
        )
