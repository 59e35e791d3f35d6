"""Reads results and references from caption files, and pairs them up by image."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tfrecords_tools.captions import Caption, read_captions
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.matching import ImageIndex

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pairing:
    """Results and references for the same images, under the references' names."""

    results: dict[str, str]
    references: dict[str, list[str]]
    image_ids: dict[str, int | str]


def read_pairing(results_path: Path, references_path: Path, *, subset: bool = False) -> Pairing:
    """Every image needs a result, unless `subset` is set or the results cover exactly one stated split."""
    captions = read_captions(references_path).captions
    references, splits = defaultdict(list), defaultdict(set)
    for caption in captions:
        references[caption.image].append(caption.text)
        splits[caption.split].add(caption.image)
    image_ids = {caption.image: caption.image_id for caption in captions if caption.image_id is not None}

    results, unknown = _read_results(results_path, references, image_ids)
    if unknown:
        raise InputError(
            f"{results_path} has results for images that are not in {references_path}: {some_of(unknown)}.\n"
            f"Remove them, or name them as the references do ({some_of(references, 2)})."
        )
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


def read_rival(path: Path, images: Collection[str], image_ids: Mapping[str, int | str]) -> dict[str, str]:
    """A second system's results for exactly `images`."""
    results, unknown = _read_results(path, images, image_ids)
    if missing := [image for image in images if image not in results]:
        raise InputError(f"{path} has no result for {some_of(missing)}. A comparison needs the same images.")
    if unknown:
        logger.warning("%s: left out of the comparison: %s.", path, some_of(unknown))
    return results


def _read_results(
    path: Path, images: Collection[str], image_ids: Mapping[str, int | str]
) -> tuple[dict[str, str], list[str]]:
    """The caption for each of `images` that has one, and the names in the file that fit none of them."""
    index = ImageIndex([Caption(image, "") for image in images])
    by_id = defaultdict(set)
    for image in images:
        if image in image_ids:
            by_id[str(image_ids[image])].add(image)

    results, unknown, repeated = {}, [], []
    for result in read_captions(path, keep_empty=True).captions:
        # An id goes before a loose name: image 7 need not be 7.jpg.
        found = by_id.get(result.image) or index.find(result.image) or by_id.get(str(result.image_id))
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
