"""Parts of speech and sentence styles for English captions, from spaCy's parser. These labels are a model's."""

import hashlib
import itertools
import json
import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from keras_vscap.text.attributes import ENGLISH_FUNCTION_WORDS, says_twice
from keras_vscap.text.clauses import Sentence, derive, style_of
from tfrecords_tools.files import write_text

logger = logging.getLogger(__name__)

PARSER = "en_core_web_sm"
HOW_TO_GET_IT = f"pip install 'keras-vscap[tagger]' && python -m spacy download {PARSER}"
# The universal parts of speech, after the tag of a caption's end.
TAGS = ("END", *"ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905
LABELS_VERSION = 3  # of the rules that make them
LEAST_ENGLISH_SHARE = 0.25  # of the words, for function words; English captions have about 0.45
IMAGES_AT_ONCE = 200
DERIVED_STYLES = ("compound", "complex", "compound")  # images take turns


class Parse(NamedTuple):
    style: str
    tags: str  # one for each run of text between spaces


class Grammar(NamedTuple):
    parses: dict[str, Parse]  # by caption
    derived: dict[str, str]  # image -> a further caption, in a rare style


def load_parser() -> Any | None:
    try:
        import spacy

        return spacy.load(PARSER, exclude=["ner", "lemmatizer"])
    except (ImportError, OSError):
        return None


def cached_grammar(references: Mapping[str, Sequence[str]], folder: Path) -> Grammar | None:
    """Labels captions once, and keeps the result in `folder`. None where it cannot, with the reason logged."""
    name = hashlib.sha256(json.dumps([LABELS_VERSION, references]).encode()).hexdigest()[:16]
    path = folder / f"labels-{name}.json"
    if path.exists():
        stored = json.loads(path.read_bytes())
        return Grammar({text: Parse(*parse) for text, parse in stored["parses"].items()}, stored["derived"])
    if not is_english([captions[0] for captions in references.values()]):
        # Titles and lists have few function words too, so this cannot tell which language they are in.
        logger.info("These captions are not tagged, since parts of speech and built-in styles need English sentences.")
        return None
    if (parser := load_parser()) is None:
        logger.warning("There is no tagger, so no parts of speech or sentence styles. To get it: %s", HOW_TO_GET_IT)
        return None
    logger.info("Tagging the captions of %d photos, once.", len(references))
    grammar = label(parser, references)
    credit = {"model_labelled_by": f"spaCy {PARSER} {parser.meta['version']}"}
    with suppress(OSError):  # a read-only data set is tagged each time
        write_text(path, json.dumps(credit | grammar._asdict()))
    return grammar


def label(parser: Any, references: Mapping[str, Sequence[str]]) -> Grammar:
    grammar, images = Grammar({}, {}), list(references)

    def parse(captions: list[str]) -> dict[str, Sentence]:
        sentences = list(parser.pipe(unicodedata.normalize("NFC", caption) for caption in captions))
        for caption, sentence in zip(captions, sentences, strict=True):
            grammar.parses[caption] = Parse(style_of(sentence), _tags(sentence))
        return dict(zip(captions, sentences, strict=True))

    for start in tqdm(range(0, len(images), IMAGES_AT_ONCE), desc="Tagging", disable=None, leave=False):
        wanted = dict(zip(images[start : start + IMAGES_AT_ONCE], itertools.cycle(DERIVED_STYLES)))
        sentences = parse([caption for image in wanted for caption in references[image]])
        made = {image: derive([sentences[c] for c in references[image]], style) for image, style in wanted.items()}
        kept = {image: text for image, text in made.items() if text and not says_twice(text)}
        parse(list(kept.values()))
        grammar.derived.update({i: text for i, text in kept.items() if grammar.parses[text].style == wanted[i]})
    return grammar


def is_english(captions: Sequence[str]) -> bool:
    words = " ".join(captions[:1000]).lower().split()
    return sum(word in ENGLISH_FUNCTION_WORDS for word in words) >= LEAST_ENGLISH_SHARE * len(words)


def _tags(sentence: Sentence) -> str:
    """The parser splits words its own way, so each of ours takes the tag of its first letter or digit."""
    by_character = [word.pos_ if word.pos_ in TAGS else "X" for word in sentence for _ in word.text_with_ws]
    return " ".join(by_character[word.start(1)] for word in re.finditer(r"(?:[^\w\s]*(?=\w))?(\S+)", sentence.text))
