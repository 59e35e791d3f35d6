"""Parts of speech and sentence styles for English captions, from spaCy's parser. These labels are a model's."""

import hashlib
import json
import logging
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tqdm import tqdm

from keras_vscap.text import tokenizer
from keras_vscap.text.attributes import ENGLISH_FUNCTION_WORDS
from tfrecords_tools.files import write_text

logger = logging.getLogger(__name__)

PARSER = "en_core_web_sm"
HOW_TO_GET_IT = f"pip install 'keras-vscap[tagger]' && python -m spacy download {PARSER}"
STYLES = ("simple", "compound", "complex")
# The universal parts of speech, after the tag of a caption's end.
TAGS = ("END", *"ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905
LABELS_VERSION = 1  # of the rules below
LEAST_ENGLISH_SHARE = 0.25  # of the words, for function words; English captions have about 0.45

FINITE_TAGS = {"VBZ", "VBP", "VBD", "MD"}
SUBJECTS = {"nsubj", "nsubjpass", "expl", "csubj"}
DEPENDENT_CLAUSES = {"advcl", "relcl", "ccomp", "csubj", "acl", "pcomp"}


class Parse(NamedTuple):
    style: str
    tags: list[str]  # one for each of our tokens


def load_parser() -> Any | None:
    try:
        import spacy

        return spacy.load(PARSER, exclude=["ner", "lemmatizer"])
    except (ImportError, OSError):
        return None


def is_english(captions: Sequence[str]) -> bool:
    words = " ".join(captions[:1000]).lower().split()
    return sum(word in ENGLISH_FUNCTION_WORDS for word in words) >= LEAST_ENGLISH_SHARE * len(words)


def style_of(sentence: Any) -> str:
    """Only finite clauses with a subject count: "a dog running in snow" and "a dog runs and jumps" are simple."""
    clauses = [word for word in sentence if _heads_finite_clause(word)]
    if any(clause.dep_ in DEPENDENT_CLAUSES and _is_introduced(clause) for clause in clauses):
        return "complex"
    # Two clauses joined by a comma alone come out of the parser as one inside the other.
    return "compound" if len(clauses) > 1 else "simple"


def _heads_finite_clause(word: Any) -> bool:
    verbs = [word, *(child for child in word.children if child.dep_ in ("aux", "auxpass"))]
    return any(verb.tag_ in FINITE_TAGS for verb in verbs) and any(child.dep_ in SUBJECTS for child in word.children)


def _is_introduced(clause: Any) -> bool:
    """True for a relative clause, and for one that opens with a word like "while", "that" or "where"."""
    return clause.dep_ == "relcl" or any(child.dep_ == "mark" or child.tag_[0] == "W" for child in clause.lefts)


def parse(parser: Any, captions: Sequence[str], *, punctuation: bool) -> Iterator[Parse]:
    pieces = tokenizer.split(tf.constant(captions, tf.string), punctuation=punctuation).to_list()
    texts = (unicodedata.normalize("NFC", caption) for caption in captions)
    for sentence, tokens in zip(parser.pipe(texts, batch_size=256), pieces, strict=True):
        by_character = [word.pos_ for word in sentence for _ in word.text_with_ws]
        tags, end, text = [], 0, sentence.text
        for token in map(bytes.decode, tokens):
            start = text.find(token, end)
            end = start + len(token)
            tags.append(by_character[start] if by_character[start] in TAGS else "X")
        yield Parse(style_of(sentence), tags)


def cached_parses(captions: Sequence[str], folder: Path, *, punctuation: bool) -> dict[str, Parse] | None:
    """Each caption's labels, made once and kept in `folder`. None where they cannot be had, with the reason logged."""
    distinct = sorted(set(captions))
    name = hashlib.sha256(json.dumps([LABELS_VERSION, punctuation, distinct]).encode()).hexdigest()[:16]
    path = folder / f"labels-{name}.json"
    if path.exists():
        stored = json.loads(path.read_bytes())["labels"]
        return {text: Parse(style, tags.split()) for text, (style, tags) in zip(distinct, stored, strict=True)}
    if not is_english(captions):
        logger.info("The tagger reads only English, so there are no parts of speech, and only your own styles.")
        return None
    if (parser := load_parser()) is None:
        logger.warning("There is no tagger, so no parts of speech or sentence styles. To get it: %s", HOW_TO_GET_IT)
        return None
    logger.info("Tagging %d captions, once.", len(distinct))
    parses = list(
        tqdm(parse(parser, distinct, punctuation=punctuation), total=len(distinct), disable=None, leave=False)
    )
    labels = [(style, " ".join(tags)) for style, tags in parses]
    with suppress(OSError):  # a read-only data set is tagged each time
        write_text(
            path, json.dumps({"model_labelled_by": f"spaCy {PARSER} {parser.meta['version']}", "labels": labels})
        )
    return dict(zip(distinct, parses, strict=True))
