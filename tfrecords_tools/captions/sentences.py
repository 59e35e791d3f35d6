"""Reads sentences that have no photo, one a line."""

import hashlib
import logging
import re

from tfrecords_tools.captions.columns import USUAL_NAMES, plain
from tfrecords_tools.captions.entries import MAX_CAPTION_CHARACTERS, Caption
from tfrecords_tools.captions.json_files import looks_like_json
from tfrecords_tools.captions.names import names_photo
from tfrecords_tools.captions.rows import Row, split_rows
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path

logger = logging.getLogger(__name__)

ADVICE = "Give one sentence on each line, and nothing else."
HEADER = re.compile("|".join(USUAL_NAMES["caption"]))
COLUMN_NAME = re.compile(r"[\w-]*(?: [\w-]+)?")  # at most two words, and no full stop
# A first word with a digit. Before a space alone it may be the sentence's own, as in "2 dogs run".
LEADING_ID = re.compile(r"(?a)[\w#-]*?(?P<number>\d++)[\w#-]*+(?:(?P<mark>[,;|.):](?!\d))| )")
SAMPLE_LINES = 200


def read_sentences(path: PathLike) -> list[Caption]:
    """Each different sentence once, as a training caption whose `image` is named after its text."""
    text = read_text(as_path(path))
    try:
        sentences = [_sentence(row) for row in _rows(text)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if sentences and HEADER.fullmatch(plain(sentences[0])):
        del sentences[0]
    if not sentences:
        raise InputError(f"{path} has no sentences. {ADVICE}")
    different = dict.fromkeys(sentences)
    if repeats := len(sentences) - len(different):
        logger.info("%s: %d lines repeat an earlier one, and are left out.", path, repeats)
    return [Caption(f"sentence-{hashlib.sha256(s.encode()).hexdigest()[:16]}", s, "train") for s in different]


def _rows(text: str) -> list[Row]:
    """A spreadsheet saves one column with quotes around some cells, and with separators for its empty columns."""
    if looks_like_json(text):
        raise InputError(f"this is JSON. {ADVICE}")
    rows = list(split_rows("\n".join(line.rstrip(",; \t") for line in text.split("\n")), "\t"))
    sample = [" ".join(row.cells) for row in rows[:SAMPLE_LINES]]
    if sum(any(map(names_photo, re.split(r'[\s,;|"]', line))) for line in sample) > len(sample) / 2:
        raise InputError(f"its lines name photos. {ADVICE} For captioned photos, use --images.")
    names = [name.strip(' "') for name in re.split("[,;|]", sample[0])] if sample else []
    if len(names) > 1 and all(map(COLUMN_NAME.fullmatch, names)) and any(map(HEADER.fullmatch, map(plain, names))):
        raise InputError(f"its first line names several columns. {ADVICE}")
    if _is_numbered(sample):
        raise InputError(f"its lines are numbered, or start with ids. {ADVICE}")
    return rows


def _is_numbered(lines: list[str]) -> bool:
    ids = [found for line in lines if (found := LEADING_ID.match(line.lstrip()[:200]))]
    numbers = [int(found["number"]) for found in ids]
    # Ids rise or all differ, and the amounts and years that sentences start with do neither.
    is_counting = len(set(numbers)) == len(numbers) or (numbers == sorted(numbers) and numbers[0] < numbers[-1])
    return sum(1 for found in ids if found["mark"] or is_counting) > len(lines) / 2


def _sentence(row: Row) -> str:
    sentence, *others = filter(None, map(str.strip, row.cells))
    if others:
        raise InputError(f"line {row.line} has several columns, with tabs between them. {ADVICE}")
    if len(sentence) > MAX_CAPTION_CHARACTERS:
        raise InputError(f"line {row.line} is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. {ADVICE}")
    if "\n" in sentence:
        raise InputError(f"the quote that opens on line {row.line} closes on a later line. {ADVICE}")
    return sentence
