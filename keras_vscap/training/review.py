"""A look at a finished run's captions, which scores alone do not give."""

import logging
from collections import Counter
from collections.abc import Sequence

import keras

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.text.scored_words import tokenize

logger = logging.getLogger(__name__)

SHOWN = 3
STUTTER_SHARE = 0.1  # of the captions, above the references' own


def review(model: keras.Model, data: CaptionDataset) -> None:
    """Shows a few captions beside their references, and says if the captions stutter or are all alike."""
    split = "val" if data.count("val") >= SHOWN else "train"
    batch = next(iter(CaptionDataset.for_schema(data.manifest.folder, model.schema).features(split)))
    captions = model.generate(batch)
    references = [[text.decode() for text in texts] for texts in batch["captions"].to_list()]
    for image, caption, theirs in zip(batch["image"].numpy()[:SHOWN], captions, references, strict=False):
        logger.info("%r (%s)\n  caption:   %r\n  reference: %r", image.decode(), split, caption, theirs[0])
    for fault in faults(captions, references):
        logger.warning("%s Train longer, caption more photos, or check learning_rate.", fault)


def faults(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[str]:
    found = []
    stuttering = list(filter(_stutters, captions))
    usual = sum(_stutters(texts[0]) for texts in references)
    if len(stuttering) - usual > STUTTER_SHARE * len(captions):
        found.append(f"The captions stutter: {len(stuttering)} of {len(captions)} do, as in {stuttering[0]!r}.")
    ((caption, count),) = Counter(captions).most_common(1)
    shared = Counter(text for texts in references for text in set(texts))
    if count > max(len(captions) / 2, 2 * max(shared.values())):
        found.append(f"The captions are all alike: {count} of {len(captions)} photos get {caption!r}.")
    return found


def _stutters(caption: str) -> bool:
    """True if a run of up to four words comes twice in a row."""
    words = tokenize(caption)
    return any(words[i : i + n] == words[i + n : i + 2 * n] for n in range(1, 5) for i in range(len(words) - n))
