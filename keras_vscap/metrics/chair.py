"""CHAIR (Rohrbach et al., 2018): how often English captions name one of COCO's 80 objects that is not there."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from keras_vscap.text.scored_words import tokenize
from tfrecords_tools.errors import InputError, some_of

# A line for each object, with other words for it. The line with no object has phrases that only seem to name one.
WORD_LIST = Path(__file__).with_name("coco_objects.txt")
MODIFIERS = ("baby", "adult", "mother", "male", "female", "passenger")  # no person, as in "a baby zebra"


def chair(
    results: Mapping[str, str], references: Mapping[str, Sequence[str]], labels: Mapping[str, Collection[str]]
) -> dict[str, float]:
    """In percent: the captions that invent an object (CHAIRs), and the named objects that are invented (CHAIRi).

    An object is there if the image's `labels` or its references have it.
    """
    if unlabelled := [image for image in results if image not in labels]:
        raise InputError(f"There are no labelled objects for {some_of(unlabelled)}. Give each image a list.")
    named, invented = 0, []
    for image, caption in results.items():
        present = set(labels[image]).union(*map(objects_in, references[image]))
        named += len(found := objects_in(caption))
        invented.append(len(found - present))
    return {"CHAIRs": 100 * sum(map(bool, invented)) / len(invented), "CHAIRi": 100 * sum(invented) / max(1, named)}


def objects_in(caption: str) -> set[str]:
    return objects_among(tokenize(caption))


def objects_among(words: Sequence[str]) -> set[str]:
    objects, pattern = _word_list()
    return {objects[name] for name in pattern.findall(" ".join(words))} - {""}


def read_objects(path: Path) -> dict[str, list[str]]:
    """From a JSON object of each image's labels."""
    try:
        labels = {image: [name.lower() for name in names] for image, names in json.loads(path.read_bytes()).items()}
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f'{path} must hold each image\'s objects, as in {{"a.jpg": ["person", "dog"]}}.') from error
    if foreign := {name for names in labels.values() for name in names} - set(_word_list()[0].values()):
        raise InputError(f"{path} has objects that are not among COCO's 80: {some_of(sorted(foreign))}.")
    return labels


@cache
def _word_list() -> tuple[dict[str, str], re.Pattern[str]]:
    objects: dict[str, str] = {}
    for line in WORD_LIST.read_text().splitlines():
        label, _, others = line.partition(":")
        for name in filter(None, map(str.strip, [label, *others.split(",")])):
            objects |= dict.fromkeys([name, f"{name}s", f"{name}es", re.sub("y$", "ies", name)], label)
    names = "|".join(sorted(objects, key=len, reverse=True))
    return objects, re.compile(rf"(?<![\w-])(?:(?:{'|'.join(MODIFIERS)}) )?({names})(?![\w-])")
