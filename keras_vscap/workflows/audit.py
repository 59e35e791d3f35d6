"""What is worth knowing about captions and their photos before they are prepared."""

import hashlib
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from keras_vscap.text.scored_words import tokenize
from tfrecords_tools.captions import Caption
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.matching import PhotoFolder

MOST_LISTED = 10


def photo_facts(images: Sequence[str], folder: PathLike) -> dict[str, object]:
    """Which names have no photo, which are byte for byte one photo, and which photos have no caption."""
    photos = PhotoFolder(folder)
    found, missing = {}, []
    for image in itertools.chain(*photos.own_names(images).values()):
        try:
            found[image] = photos.locate(image)
        except InputError:
            missing.append(image)
    captioned = set(found.values())
    return {
        "found": len(found),
        "missing": missing,
        "duplicates": _duplicates(found),
        "without_captions": [p.relative_to(photos.folder).as_posix() for p in photos.photos if p not in captioned],
    }


def _duplicates(photos: dict[str, Path]) -> list[list[str]]:
    sizes = {image: photo.stat().st_size for image, photo in photos.items()}
    counts = Counter(sizes.values())
    copies = defaultdict(list)
    for image, photo in photos.items():
        if counts[sizes[image]] > 1:  # Most photos need not be read.
            with photo.open("rb") as file:
                copies[hashlib.sha256(file.read()).digest()].append(image)
    return [names for names in copies.values() if len(names) > 1]


def text_facts(captions: Sequence[Caption]) -> dict[str, object]:
    """Lengths, vocabulary and repeats, in the words that the scorer counts."""
    sentences = [tuple(tokenize(caption.text)) for caption in captions]
    lengths = [len(words) for words in sentences]
    words = Counter(word for sentence in sentences for word in sentence)
    spellings = {sentence: caption.text for sentence, caption in zip(sentences, captions, strict=True)}
    repeats = [(spellings[sentence], count) for sentence, count in Counter(sentences).most_common() if count > 1]
    return {
        "words_per_caption": {"min": min(lengths), "median": statistics.median(lengths), "max": max(lengths)},
        "vocabulary": {
            "words": len(words),
            "used_once": sum(count == 1 for count in words.values()),
            "commonest": [word for word, _ in words.most_common(MOST_LISTED)],
        },
        "repeated_captions": {
            "repeats": sum(count - 1 for _, count in repeats),
            "commonest": dict(repeats[:MOST_LISTED]),
        },
    }
