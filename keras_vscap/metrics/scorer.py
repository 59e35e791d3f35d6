"""Scores raw captions against raw references."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import regex

from keras_vscap.metrics.bleu import bleu_score, bleu_statistics
from keras_vscap.metrics.cider import Cider
from keras_vscap.metrics.meteor import MeteorUnavailable, meteor_score, meteor_statistics
from keras_vscap.metrics.ngrams import MAX_ORDER, PADDING
from keras_vscap.metrics.overlap import References
from keras_vscap.metrics.report import Measure, Report
from keras_vscap.metrics.rouge import rouge_l
from keras_vscap.text.scored_words import UNSPACED_CHARACTER, tokenize
from tfrecords_tools.errors import InputError, some_of

BLOCK = 1000  # images whose n-grams are counted together, so that the arrays stay in the processor's cache
_OTHER_THAN_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")


def _words(caption: str) -> list[str]:
    """Turkish pairs İ with i and I with ı. All four count as one letter, so that no language need be known."""
    if not caption.isascii():
        caption = unicodedata.normalize("NFC", caption).replace("İ", "I").replace("ı", "i")
        caption = caption.replace("i\N{COMBINING DOT ABOVE}", "i")  # what other programs make of İ in lower case
    return tokenize(caption)


class Scorer:
    """Scores captions with BLEU, METEOR, ROUGE-L and CIDEr-D. It needs no TensorFlow.

    It holds the references' statistics, so that scoring again (after each epoch, say) is cheap.

    Args:
        references: Each image's captions, by its name.

    Example:
        ```python
        scorer = Scorer({"dog.jpg": ["A dog runs.", "A brown dog."], "cat.jpg": ["A cat sits."]})
        scorer.score({"dog.jpg": "a dog", "cat.jpg": "a cat"}).scores["CIDEr"]
        ```
    """

    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        if not references:
            raise InputError("There are no references to score against. Give at least one captioned image.")
        if unusable := [image for image, texts in references.items() if isinstance(texts, str) or not texts]:
            raise InputError(f"There is no list of references for {some_of(unusable)}. Give each image one.")
        # Sorted, so that two reports on the same images pair up row by row.
        self._images = sorted(references)
        self._words = [[_words(text) for text in references[image]] for image in self._images]
        ids: dict[str, int] = defaultdict(itertools.count(PADDING + 1).__next__)
        starts = range(0, len(self._images), BLOCK)
        self._blocks = {start: References(self._words[start : start + BLOCK], ids) for start in starts}
        self._cider = Cider(list(self._blocks.values()))
        self._by_character = any(map(UNSPACED_CHARACTER.match, ids))
        self._latin = sum(1 for word in ids if _OTHER_THAN_LATIN.match(word)) <= len(ids) / 2

    def score(self, results: Mapping[str, str], *, meteor: bool = False) -> Report:
        """Scores one caption for each image of the references.

        Args:
            results: Each image's caption, by its name.
            meteor: Whether to add METEOR, which needs Java, and ten seconds or so.

        Example:
            ```python
            report = scorer.score({"dog.jpg": "a dog", "cat.jpg": "a cat"})
            ```
        """
        self._check_images(results)
        results = {image: results[image] for image in self._images}
        captions = [_words(text) for text in results.values()]
        overlaps = (block.overlap(captions[start : start + BLOCK]) for start, block in self._blocks.items())
        by_block = [(bleu_statistics(overlap), self._cider.per_image(overlap)) for overlap in overlaps]
        counts, ciders = map(np.concatenate, zip(*by_block, strict=True))

        measures = {f"BLEU-{n}": Measure(counts, partial(bleu_score, order=n)) for n in range(1, MAX_ORDER + 1)}
        notes = []
        if meteor:
            try:
                measures["METEOR"] = self._meteor(captions)
            except MeteorUnavailable as reason:
                notes.append(f"METEOR is missing: {reason}")
        measures["ROUGE-L"] = Measure.mean_of(np.array(list(map(rouge_l, captions, self._words))))
        if self._cider.idf.tells_images_apart:
            measures["CIDEr"] = Measure.mean_of(ciders)
        else:
            notes.append(
                "CIDEr is missing: it weighs words by how few images use them, "
                "so it needs two or more images with different references."
            )
        if empty := [image for image, words in zip(results, captions, strict=True) if not words]:
            notes.append(f"These images' captions have no words, and score 0: {some_of(empty)}.")
        return Report(results, measures, tuple(notes), self._signature(with_meteor="METEOR" in measures))

    def _check_images(self, results: Mapping[str, str]) -> None:
        if unknown := results.keys() - self._images:
            raise InputError(f"There are no references for {some_of(sorted(unknown))}. Drop those results.")
        if missing := [image for image in self._images if image not in results]:
            raise InputError(f"There is no result for {some_of(missing)}. Caption them, or drop their references.")

    def _meteor(self, captions: Sequence[Sequence[str]]) -> Measure:
        if not self._latin:
            raise MeteorUnavailable("its stems and synonyms are English, and the references are not.")
        return Measure(meteor_statistics(captions, self._words), meteor_score)

    def _signature(self, *, with_meteor: bool) -> str:
        fewest, most = min(map(len, self._words)), max(map(len, self._words))
        parts = {
            "images": len(self._images),
            "refs": most if fewest == most else f"{fewest}-{most}",
            "tok": "ptb+char" if self._by_character else "ptb",
            "case": "lower",
            "bleu": "closest",
            "cider": "D,df=refs",
            "meteor": "1.5,en" if with_meteor else "none",
        }
        return "|".join(f"{name}:{value}" for name, value in parts.items())
