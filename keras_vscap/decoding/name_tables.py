"""The part of a request that is about names and keywords. Loads without TensorFlow."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from keras_vscap.data.language import Language
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text.names import MAX_NAME_BYTES, Name, as_letters, regular_plural, slot_of, word_columns
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from keras_vscap.text.own_names import OwnNames

EncodePhoto: TypeAlias = Callable[[Any], Any]
Tables: TypeAlias = dict[str, np.ndarray]


def name_tables(
    language: Language, options: DecodingOptions, encode_photo: EncodePhoto | None, every_rule: bool
) -> Tables:
    """Which names and keywords the options allow, and the user's own names."""
    tables = {}
    if options.ban or every_rule:
        tables["allowed_attributes"] = _allowed([Name(word, word) for word in language.attributes], options, False)
    if not language.names:
        if options.names:
            raise InputError(
                "This model cannot write names that it has not learnt. Use default or mobile, a model that was "
                "fine-tuned from one of them in English, or one trained with --set everyday_names=true."
            )
        return tables
    if options.steers or every_rule:
        tables["allowed_names"] = _allowed(language.names, options, True)
    if options.names or every_rule:
        tables |= _own_tables(language, options, encode_photo)
    return tables


def _allowed(names: Sequence[Name], options: DecodingOptions, follow_an_article: bool) -> np.ndarray:
    """The search does not see a name's letters. So a name with any word of a banned phrase is left out."""
    if not options.steers:
        return np.ones(len(names), np.float32)
    from keras_vscap.decoding.phrases import folded  # its patterns take a while to compile

    banned = set(folded(" ".join(options.ban)).split())
    typed = [phrase.lower().split()[-1] for phrase in (options.prefix, *options.include) if phrase]
    # Writing a name may turn "a" into "an" or "some". That must not undo what the user asked for.
    if follow_an_article and ({"a", "an"} & set(typed) or {"a", "an", "some"} & banned):
        return np.zeros(len(names), np.float32)
    lines = folded("\ufffc".join(f"{name.text} {name.plural}" for name in names)).split("\ufffc")  # at once, for speed
    return np.array([banned.isdisjoint(line.split()) for line in lines], np.float32)


def _own_tables(language: Language, options: DecodingOptions, encode_photo: EncodePhoto | None) -> Tables:
    """The names of a list come first, and then those with examples. A kind that is absent has one unused row."""
    own, unused = options.names, np.zeros((1, language.encoder.feature_size), np.float32)
    by_word = {form.casefold(): name for name in language.names for form in (name.plural, name.text)} if own else {}
    names = [_with_grammar(text, by_word) for text in own.texts] if own else [Name("", "")]
    allowed = _allowed(names, options, True) * bool(own)
    if own and own.examples:
        vectors = unused, _example_vectors(own, encode_photo, language.encoder)
        names, allowed = [Name("", ""), *names], np.pad(allowed, (1, 0))
    else:
        vectors = _text_vectors(own, language.encoder) if own else unused, unused
        names, allowed = [*names, Name("", "")], np.pad(allowed, (0, 1))
    return {
        "own_text_vectors": vectors[0],
        "own_example_vectors": vectors[1],
        "own_allowed": allowed,
        "own_letters": as_letters([form for name in names for form in (name.text, name.plural)], MAX_NAME_BYTES),
        "own_slots": np.array([slot_of(name.role, name.number) for name in names], np.int32),
        "own_columns": word_columns(names, language.attributes),
        "own_takes_an": np.array([name.takes_an for name in names], np.int32),
    }


def _with_grammar(text: str, by_word: dict[str, Name]) -> Name:
    """A name has the grammar of its last word, if the model knows that. It is written as typed, even for several."""
    last_word = text.casefold().split()[-1]
    known = by_word.get(text.casefold()) or by_word.get(last_word)
    if known is None or not slot_of(known.role, known.number):
        return Name(text, regular_plural(text) if text.isascii() else text)
    if (
        known.number == "count"
        and last_word == known.plural.casefold().split()[-1] != known.text.casefold().split()[-1]
    ):
        return Name(text, text, known.role, "plural")
    return Name(text, text if known.plural == known.text else regular_plural(text), known.role, known.number)


def _text_vectors(own: "OwnNames", encoder: EncoderDescription) -> np.ndarray:
    from keras_vscap.vision.name_vectors import TEXT_BACKBONE, reads_text, text_vectors

    if not reads_text(encoder):
        raise InputError(
            f"A list of names needs a model on {TEXT_BACKBONE}, such as default. "
            "For this one, give a folder with a sub-folder of example photos for each name."
        )
    return text_vectors(own.texts)


def _example_vectors(own: "OwnNames", encode_photo: EncodePhoto | None, encoder: EncoderDescription) -> np.ndarray:
    from keras_vscap.vision.name_vectors import example_vectors

    assert encode_photo
    # The int8 encoder's vectors differ a little from the Keras one's, so each has its own in the cache.
    return example_vectors(own, encode_photo, f"{encoder.identity} {encode_photo.__qualname__}")
