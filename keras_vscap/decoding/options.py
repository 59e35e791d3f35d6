"""What to ask of a captioner, and what comes back. Loads without TensorFlow."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from keras_vscap.utils.settings import Settings, bounded
from tfrecords_tools.errors import InputError

MAX_BEAM = 256
MAX_ROWS = 2048  # that are searched at once, which bounds the memory
MAX_BANNED, MAX_INCLUDED = 500, 5
MAX_PHRASE, MAX_PREFIX, MAX_BAN_LIST = 50, 250, 4000  # characters
UNSURE = 0.2  # a caption with less confidence is marked, unless the user sets another threshold
# The defaults when a style is asked for. Otherwise beams favour ending before a second clause, or repeat the first.
STYLED: dict[str, Any] = {"length_penalty": 1.0, "no_repeat_ngram": 3}
INCLUDING: dict[str, Any] = {"no_repeat_ngram": 2}  # after a word that it does not know, a model may go round in a loop
TWO_CLAUSES = ("compound", "complex")  # the parser's styles, so the captions are English


@dataclass(frozen=True)
class DecodingOptions(Settings):
    """The keywords of `caption` and `evaluate`. `explain` and `export` take all but those for sampling and `n_best`.

    Args:
        beam: The beam's width. 1 is greedy.
        n_best: How many captions `candidates` gives for each photo.
        length_penalty: Beams rank by log-probability / length ** this. With a style, the default is 1.
        min_length: The fewest words.
        max_length: The most words. None is the limit that the model was trained with.
        no_repeat_ngram: No run of so many words appears twice. 0 turns it off. The default is 3 with a style, and else
            2 with `include`.
        style: One of the model's styles. A compound or complex caption says no content word twice.
        sample: Whether to sample in place of searching.
        temperature: Of the distribution that is sampled.
        top_k: Samples among so many of the likeliest tokens. 0 is all of them.
        top_p: Samples among the likeliest tokens that have this much probability together.
        seed: Makes samples repeatable.
        ban: Words or phrases that no caption has, in any case. A lone string is one of them.
        include: Words or phrases that every caption has. It takes a search, so not `sample`.
        prefix: The words that every caption starts with.
        names: Your own names for things: a list, a text file with one on each line, or a folder that has a sub-folder
            of example photos for each.

    Example:
        ```python
        model.caption(["dog.jpg"], sample=True, top_p=0.9, seed=0)
        model.caption(["dog.jpg"], ban=["man", "woman"], include="beach", prefix="A photo of")
        ```
    """

    beam: int = bounded(3, 1, MAX_BEAM)
    n_best: int = bounded(1, 1, MAX_BEAM)
    length_penalty: float = bounded(0.5, 0, 2)
    min_length: int = bounded(1, 1, 256)
    max_length: int | None = bounded(None, 1, 256)
    no_repeat_ngram: int = bounded(0, 0, 16)
    style: str | None = None
    sample: bool = False
    temperature: float = bounded(1.0, 0.01, 100)
    top_k: int = bounded(0)
    top_p: float = bounded(1.0, 0, 1)
    seed: int | None = bounded(None, 0, 2**31 - 1)
    ban: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    prefix: str = ""
    names: Any = None  # read once, into `OwnNames`

    def __post_init__(self) -> None:
        for name, most in (("ban", MAX_BANNED), ("include", MAX_INCLUDED)):
            object.__setattr__(self, name, _phrases(name, getattr(self, name), most))
        object.__setattr__(self, "prefix", _tidy("prefix", "" if self.prefix is None else self.prefix, MAX_PREFIX))
        if self.names is not None:
            from keras_vscap.text.own_names import OwnNames  # the readers take a while to import

            object.__setattr__(self, "names", OwnNames.of(self.names))
        super().__post_init__()
        if self.max_length is not None and self.min_length > self.max_length:
            raise InputError(f"min_length {self.min_length} is above max_length {self.max_length}.")
        if not self.sample and (self.temperature, self.top_k, self.top_p) != (1, 0, 1):
            raise InputError("temperature, top_k and top_p shape sampling. Turn `sample` on to use them.")
        if self.steers:
            self._check_steering()

    @property
    def width(self) -> int:
        """Of a beam, which must have room for `n_best`."""
        return max(self.beam, self.n_best)

    def described(self) -> dict[str, object]:
        """For an export's description. Own names are identified by their digest."""
        return {name: getattr(self, name) for name in self.field_names()} | {"names": self.names and self.names.digest}

    @property
    def has_two_clauses(self) -> bool:
        return (self.style or "").casefold() in TWO_CLAUSES

    @property
    def steers(self) -> bool:
        return bool(self.ban or self.include or self.prefix)

    def _check_steering(self) -> None:
        from keras_vscap.decoding.phrases import says, whole  # its patterns take a while to compile

        if (size := sum(map(len, self.ban))) > MAX_BAN_LIST:
            raise InputError(f"ban takes at most {MAX_BAN_LIST} characters in all, not {size}.")
        if self.sample and self.include:
            raise InputError(
                "include searches for the word's best place, which sampling cannot. Leave one of them out."
            )
        if blank := [phrase for phrase in (*self.ban, *self.include) if whole(phrase).isspace()]:
            raise InputError(f"ban and include take words, and {blank[0]!r} has none.")
        for banned in self.ban:
            for wanted in (*self.include, self.prefix):
                if says(wanted, banned):
                    raise InputError(f"{banned!r} is banned, so no caption can have {wanted!r}. Leave one of them out.")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        defaults = STYLED if values.get("style") else INCLUDING if values.get("include") else {}
        return super().of({**defaults, **values})


def split_at_commas(typed: str) -> list[str]:
    """A list of words or phrases, as people type or paste it. The comma in 1,000 stays, and so does one by itself."""
    return [part for part in re.split(r"(?<!\d),|,(?!\d)|[，、،;；؛|\t\r\n]", typed) if part.strip()] or [typed]


def _phrases(name: str, given: object, most: int) -> tuple[str, ...]:
    """Sorted, so that the same request is traced once and matches an export's."""
    if given is None:
        return ()
    phrases = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if len(phrases) > most:
        raise InputError(f"{name} takes at most {most} words or phrases, not {len(phrases)}.")
    return tuple(sorted({_tidy(name, phrase, MAX_PHRASE) for phrase in phrases}))


def _tidy(name: str, text: object, longest: int) -> str:
    if not isinstance(text, str):
        raise InputError(f"{name} takes text, not {text!r}.")
    if len(text) > longest:
        raise InputError(f"{name} takes text of at most {longest} characters, and {text[:20]!r}… has {len(text)}.")
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in tidy):
        raise InputError(f"{name} takes text, and {text!r} has a control character or a byte that is not UTF-8.")
    return tidy


class Candidate(NamedTuple):
    text: str
    score: float | None = None  # the caption's log-probability, where the model gives one
    tags: tuple[str, ...] = ()  # each word's part of speech, where the model gives them
    confidence: float | None = None  # from 0 to 1; only an export from before there was any has none
    keywords: tuple[str, ...] = ()  # the names and attributes that the model is sure of
