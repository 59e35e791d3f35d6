"""Turns decoding options into the arrays that the caption graph reads. Loads without TensorFlow.

An export holds them as constants. The cached graph takes them as inputs, so a new request needs no conversion.
"""

from typing import Any, TypeAlias

import numpy as np

from keras_vscap.data.language import Language
from keras_vscap.decoding.name_tables import EncodePhoto, name_tables
from keras_vscap.decoding.options import DecodingOptions

Request: TypeAlias = dict[str, Any]  # of arrays or tensors. A rule that is off has no entry.


# What a caption may do next, as its length stands.
MUST_END, MUST_START_A_WORD, MAY_NOT_END, IS_FREE, MAY_NOT_START_A_WORD = range(5)


def make_request(
    language: Language, options: DecodingOptions, encode_photo: EncodePhoto | None = None, *, every_rule: bool = False
) -> Request:
    """With `every_rule`, rules that are off have entries too, so that all requests fit one graph.

    `encode_photo` is the model's, for the example photos of own names.
    """
    vocabulary = language.vocabulary
    most_words = options.max_length or max(vocabulary.max_length, options.min_length)
    request: Request = {
        "style": np.array(language.style_id(options.style), np.int32),
        "length_penalty": np.array(options.length_penalty, np.float32),
    }
    for name, value in {"no_repeat_ngram": options.no_repeat_ngram, "says_once": options.has_two_clauses}.items():
        if value or every_rule:
            request[name] = np.array(value, np.int32)

    if language.names:  # a caption that was asked to have some words, or so many, is left whole
        request["may_shorten"] = np.array(not (options.include or options.style or options.min_length > 1), np.int32)

    steps = most_words + vocabulary.spare_tokens + 1  # with the end token
    if options.steers or every_rule:
        from keras_vscap.decoding.steering_tables import steering_tables  # its patterns take a while to compile

        tables, extra_steps = steering_tables(vocabulary, options, most_words, language.constants, every_rule)
        request |= tables
        steps += extra_steps
    request |= name_tables(language, options, encode_photo, every_rule)
    return request | {"stages": _stages(steps, _fewest_words(language, options), most_words)}


def no_edits(attribute_count: int) -> Request:
    return {"edits": np.zeros(attribute_count, np.float32), "is_edited": np.zeros(attribute_count, bool)}


def rows_of(request: Request, options: DecodingOptions) -> int:
    """How many rows the search has for each image."""
    return len(request["row_beams"]) if "row_beams" in request else options.width


def _fewest_words(language: Language, options: DecodingOptions) -> int:
    has_own_lengths = options.min_length > 1 or options.max_length is not None
    if (options.style or "").casefold() != "compound" or has_own_lengths:
        return options.min_length
    return max(1, min(language.constants.compound_words, language.vocabulary.max_length // 2))


def _stages(steps: int, fewest_words: int, most_words: int) -> np.ndarray:
    """By the step, and by the words so far."""
    step, words = np.indices((steps, most_words + 1))
    steps_left, words_missing = steps - 1 - step, fewest_words - words
    when = {  # the first that applies
        MUST_END: steps_left == 0,
        MUST_START_A_WORD: words_missing >= steps_left,
        MAY_NOT_END: words_missing > 0,
        IS_FREE: words < most_words,
    }
    return np.select(list(when.values()), list(when), MAY_NOT_START_A_WORD).astype(np.int32)
