"""Reads results and references from caption files, and pairs them up by image."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfrecords_tools.captions import Caption, CaptionFile, Columns, read_captions
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.matching import ImageIndex

logger = logging.getLogger(__name__)

# What a decoder's special tokens look like in text. These are never words.
_MARKS = re.compile(
    r"<(?:/?s|start|end|stop|[sbe]o[st]|pad|(?:start|end)_?(?:seq|token|of_turn))>|<\|\w+\|>"
    r"|\[(?:cls|sep|pad|start|end|[sbe]os)\]|\b(?:start|end)_?seq\b",
    re.IGNORECASE,
)
# These are marks only where most captions have them.
_START_WORD = re.compile(r"^(?:start|[sb]os)\b", re.IGNORECASE)
_END_WORD = re.compile(r"\b(?:end|eos)(?: (?:end|eos|pad))*+$", re.IGNORECASE)
SAMPLE_SIZE = 10_000  # captions from all over a file, which tell what most have


@dataclass(frozen=True)
class Pairing:
    """Results and references for the same images, under the references' names."""

    results: dict[str, str]
    references: dict[str, list[str]]
    image_ids: dict[str, int | str]


def read_pairing(
    results_path: Path,
    references_path: Path,
    *,
    subset: bool = False,
    columns: Columns | None = None,
    reference_columns: Columns | None = None,
) -> Pairing:
    """Every image needs a result, unless `subset` is set or the results cover exactly one stated split."""
    file = read_references(references_path, reference_columns)
    references, splits = defaultdict(list), defaultdict(set)
    for caption in file.captions:
        references[caption.image].append(caption.text)
        splits[caption.split].add(caption.image)
    named = [*file.captions, *file.rejected]
    image_ids = {caption.image: caption.image_id for caption in named if caption.image_id is not None}

    captions = _read(results_path, columns, option_prefix="", results=True).captions
    results, unknown = _pair(results_path, captions, {caption.image for caption in named}, image_ids)
    if unknown:
        raise InputError(
            f"{results_path} has results for images that are not in {references_path}: {some_of(unknown)}.\n"
            f"Remove them, or name them as the references do ({some_of(references, 2)})."
        )
    if unscored := [image for image in results if image not in references]:
        logger.warning("Not scoring %s, whose references are all rejected or canned.", some_of(unscored))
        results = {image: text for image, text in results.items() if image in references}
    if not results:
        raise InputError(f"No image in {results_path} has a reference that is not rejected. Caption the others.")
    if all(text in references[image] for image, text in results.items()):
        logger.warning("Every result is one of its references. If those are the ground truth, use --caption-column.")
    if missing := [image for image in references if image not in results]:
        share = f"{len(results):,} of {len(references):,} images"
        if split := next((name for name, images in splits.items() if images == results.keys()), None):
            logger.warning("Scoring the %s split only: %s.", split, share)
        elif subset:
            logger.warning("Scoring %s. There is no result for %s.", share, some_of(missing))
        else:
            raise InputError(
                f"{results_path} has no result for {some_of(missing)}.\n"
                f"Caption them, or pass --subset to score only the {share} that it has."
            )
    return Pairing(results, {image: references[image] for image in results}, image_ids)


def read_references(path: Path, columns: Columns | None = None) -> CaptionFile:
    return _read(path, columns, option_prefix="reference-", results=False)


def read_rival(
    path: Path, images: Collection[str], image_ids: Mapping[str, int | str], columns: Columns | None = None
) -> dict[str, str]:
    """A second system's results for exactly `images`."""
    captions = _read(path, columns, option_prefix="compare-", results=True).captions
    results, unknown = _pair(path, captions, images, image_ids)
    if missing := [image for image in images if image not in results]:
        raise InputError(f"{path} has no result for {some_of(missing)}. A comparison needs the same images.")
    if unknown:
        logger.warning("%s: left out of the comparison: %s.", path, some_of(unknown))
    return results


def _read(path: Path, columns: Columns | None, *, option_prefix: str, results: bool) -> CaptionFile:
    """A file without start and end marks. Each file of a command has column options of its own."""
    try:
        file = read_captions(path, columns or Columns(), keep_empty=results, results=results)
    except InputError as error:
        raise InputError(re.sub(r"--(?=\w+-column)", f"--{option_prefix}", str(error))) from error
    texts = without_marks([caption.text for caption in file.captions])
    if changed := sum(text != caption.text for text, caption in zip(texts, file.captions, strict=True)):
        logger.warning("%s: removed start and end marks from %d captions.", path, changed)
        file.captions[:] = [caption._replace(text=text) for text, caption in zip(texts, file.captions, strict=True)]
    return file


def without_marks(texts: Sequence[str]) -> list[str]:
    """Removes marks such as <start> and endseq, which a scorer would count as wrong words."""
    texts = [(_MARKS.sub(" ", text) if _may_have_marks(text) else text).strip() for text in texts]
    for word in (_START_WORD, _END_WORD):
        sample = texts[:: 1 + len(texts) // SAMPLE_SIZE]
        if sum(1 for text in sample if word.search(text)) > max(1, len(sample) / 2):
            texts = [word.sub("", text).strip() for text in texts]
    return list(texts)


def _may_have_marks(text: str) -> bool:
    """A tenth of the pattern's time."""
    return "<" in text or "[" in text or "seq" in text.lower()


def _pair(
    path: Path, captions: Sequence[Caption], images: Collection[str], image_ids: Mapping[str, int | str]
) -> tuple[dict[str, str], list[str]]:
    """The caption for each of `images` that has one, and the names in the file that fit none of them."""
    index = cache(lambda: ImageIndex([Caption(image, "", image_id=image_ids.get(image)) for image in images]))
    by_id = defaultdict(set)
    for image in images:
        if image in image_ids:
            by_id[str(image_ids[image])].add(image)

    def find(name: str) -> set[str]:
        return {name} if name in images else index().find(name)  # the index is slow to build, and seldom needed

    results, unknown, repeated = {}, [], []
    for result in captions:
        # An id goes before a loose name: image 7 need not be 7.jpg.
        found = by_id.get(result.image) or find(result.image) or by_id.get(str(result.image_id))
        if not found:
            unknown.append(result.image)
            continue
        if len(found) > 1:
            raise InputError(f"{path}: {result.image} could be {some_of(sorted(found))}. Give its full name.")
        (image,) = found
        if image in results:
            repeated.append(image)
        results[image] = result.text
    if repeated:
        raise InputError(
            f"{path} has more than one result for {some_of(dict.fromkeys(repeated))}. "
            "Keep one for each image, and name the results before the references."
        )
    return results, unknown
