"""The scores of one system, and how sure they are."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from keras_vscap.metrics.diversity import Diversity
from tfrecords_tools.errors import InputError, some_of

METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
CONFIDENCE = 0.95
RESAMPLES = 1000


@dataclass(frozen=True)
class Measure:
    """One metric, in a form that gives the score of any multiset of the images."""

    statistics: np.ndarray  # [images, k], to be summed over images
    formula: Callable[[np.ndarray], np.ndarray]  # sums [..., k] to scores [...]

    @classmethod
    def mean_of(cls, scores: np.ndarray) -> "Measure":
        return cls(np.column_stack([scores, np.ones_like(scores)]), lambda sums: sums[..., 0] / sums[..., 1])

    def total(self) -> float:
        return float(100 * self.formula(self.statistics.sum(axis=0)))

    def per_image(self) -> np.ndarray:
        return 100 * self.formula(self.statistics)

    def resampled(self, resamples: int, seed: int) -> np.ndarray:
        """The score on each bootstrap draw. One seed gives the same draws for every metric and system."""
        random, images = np.random.default_rng(seed), len(self.statistics)
        draws = (np.bincount(random.integers(images, size=images), minlength=images) for _ in range(resamples))
        return 100 * self.formula(np.array([times_drawn @ self.statistics for times_drawn in draws]))


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, resampled: np.ndarray) -> "Interval":
        return cls(*np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist())


class Difference(NamedTuple):
    """One system's score minus another's."""

    difference: float
    low: float
    high: float
    p_value: float  # two-sided


@dataclass(frozen=True)
class Report:
    """What `Scorer.score` and `evaluate` return. Scores are ×100, as in papers.

    Attributes:
        results: Each image's caption, sorted by image.
        measures: Each metric's statistics, from which the scores and intervals are made.
        notes: Why a score is missing or should be doubted.
        signature: How the scores were computed.

    Example:
        ```python
        report = keras_vscap.evaluate("runs/xe", "data/mine")
        print(report.scores["CIDEr"], report.signature, *report.notes)
        ```
    """

    results: Mapping[str, str] = field(repr=False)
    measures: Mapping[str, Measure] = field(repr=False)
    notes: tuple[str, ...]
    signature: str

    @property
    def scores(self) -> dict[str, float | None]:
        """Every name in METRICS, with None for a score that cannot be had."""
        return {name: self.measures[name].total() if name in self.measures else None for name in METRICS}

    def per_image(self) -> dict[str, dict[str, float | None]]:
        """Each image's own `scores`, by its name.

        Example:
            ```python
            report.per_image()["dog.jpg"]["CIDEr"]
            ```
        """
        columns = {name: measure.per_image().tolist() for name, measure in self.measures.items()}
        return {
            image: {name: columns[name][row] if name in columns else None for name in METRICS}
            for row, image in enumerate(self.results)
        }

    def intervals(self, *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Interval]:
        """95% bootstrap intervals over images. CIDEr keeps the document frequencies of the whole set.

        Args:
            resamples: How many times the images are drawn.
            seed: Decides the draws.

        Example:
            ```python
            low, high = report.intervals()["CIDEr"]
            ```
        """
        self._require_several_images()
        return {name: Interval.around(measure.resampled(resamples, seed)) for name, measure in self.measures.items()}

    def compare(self, other: "Report", *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Difference]:
        """This system minus `other`, by the paired bootstrap, for each metric that both reports have.

        Args:
            other: Another system's report on the same images.
            resamples: How many times the images are drawn.
            seed: Decides the draws.

        Example:
            ```python
            difference, low, high, p_value = report.compare(baseline)["CIDEr"]
            ```
        """
        if unpaired := self.results.keys() ^ other.results.keys():
            raise InputError(
                f"Only one of the two systems has a caption for {some_of(sorted(unpaired))}. "
                "Score both on the same images."
            )
        self._require_several_images()
        differences = {}
        for name, ours in self.measures.items():
            if theirs := other.measures.get(name):
                gaps = ours.resampled(resamples, seed) - theirs.resampled(resamples, seed)
                contrary = int(min(np.sum(gaps <= 0), np.sum(gaps >= 0)))
                p_value = min(1.0, 2 * (contrary + 1) / (resamples + 1))
                differences[name] = Difference(ours.total() - theirs.total(), *Interval.around(gaps), p_value)
        return differences

    def diversity(self, training_captions: Iterable[str] | None = None) -> Diversity:
        """How varied the captions are.

        Args:
            training_captions: With these, it also gives the share of captions that are new.

        Example:
            ```python
            report.diversity(["A dog runs.", "A cat sits."])
            ```
        """
        return Diversity.of(self.results.values(), training_captions)

    def _require_several_images(self) -> None:
        if len(self.results) < 2:
            raise InputError("Intervals and comparisons resample the images. Score two or more images.")
