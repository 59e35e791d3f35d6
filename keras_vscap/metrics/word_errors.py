"""The words that a system most often leaves out, and those that it says in error."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from keras_vscap.text.attributes import is_content_word
from keras_vscap.text.scored_words import tokenize

SHOWN = 8


class WordError(NamedTuple):
    word: str
    errors: int
    photos: int  # on which it could have been this error

    def __str__(self) -> str:
        return f"{self.word} {self.errors}/{self.photos}"


def word_errors(results: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> dict[str, list[WordError]]:
    """The most frequent first.

    A word is `missed` if at least half of a photo's references have it, and the caption does not. It is `wrong` if the
    caption has it, and no reference does.
    """
    wanted: Counter[str] = Counter()
    said: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    for image, caption in results.items():
        ours = content_words(caption)
        theirs = Counter(word for text in references[image] for word in content_words(text))
        agreed = {word for word, count in theirs.items() if 2 * count >= len(references[image])}
        wanted.update(agreed)
        said.update(ours)
        missed.update(agreed - ours)
        wrong.update(ours - theirs.keys())
    return {"missed": _most_frequent(missed, wanted), "wrong": _most_frequent(wrong, said)}


def content_words(caption: str) -> set[str]:
    return set(filter(is_content_word, tokenize(caption)))


def _most_frequent(errors: Counter[str], photos: Counter[str]) -> list[WordError]:
    ranked = sorted(errors, key=lambda word: (-errors[word], photos[word], word))
    return [WordError(word, errors[word], photos[word]) for word in ranked[:SHOWN]]
