"""Scores raw captions against raw references."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from keras_vscap.metrics.bleu import bleu, bleu_statistics
from keras_vscap.metrics.cider import Cider
from keras_vscap.metrics.ngrams import MAX_ORDER, PADDING
from keras_vscap.metrics.overlap import References
from keras_vscap.metrics.report import Measure, Report
from keras_vscap.metrics.rouge import rouge_l
from keras_vscap.metrics.tokenizer import tokenize
from tfrecords_tools.errors import InputError, some_of


class Scorer:
    """Holds the references' statistics, so that scoring again (after each epoch, say) is cheap."""

    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        self._words = {image: [tokenize(text) for text in references[image]] for image in sorted(references)}
        self._ids: dict[str, int] = defaultdict(itertools.count(PADDING + 1).__next__)
        self._references = References([[self._number(c) for c in cs] for cs in self._words.values()])
        self._cider = Cider(self._references)

    def score(self, results: Mapping[str, str], *, meteor: bool = False) -> Report:
        if missing := self._words.keys() - results.keys():
            raise InputError(f"There is no result for {some_of(sorted(missing))}.")
        results = {image: results[image] for image in self._words}
        captions = [tokenize(text) for text in results.values()]
        overlap = self._references.overlap([self._number(words) for words in captions])
        statistics = bleu_statistics(overlap)
        measures = {
            f"BLEU-{n + 1}": Measure(statistics, lambda sums, n=n: bleu(sums)[..., n])
            for n in range(MAX_ORDER)
        }
        measures["ROUGE-L"] = Measure.mean_of(np.array(list(map(rouge_l, captions, self._words.values()))))
        if len(results) > 1:
            measures["CIDEr"] = Measure.mean_of(self._cider.per_image(overlap))
        return Report(results, measures, (), "")

    def _number(self, words: Sequence[str]) -> list[int]:
        return [self._ids[word] for word in words]
