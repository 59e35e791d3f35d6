"""The arithmetic behind the manual's comparisons."""

import re
from collections import Counter

import numpy as np
import pytest

from keras_vscap.metrics.report import Measure
from scripts.experiments.ablations import EXPERIMENTS, difference
from scripts.experiments.hold_out_more import SIZES, hold_out_more


def test_only_training_photos_with_five_captions_are_held_out():
    kinds = {("train", 5): 3000, ("train", 4): 500, ("train", 1): 500, ("val", 5): 30, ("test", 5): 40}
    photos = [{"was": split, "split": split, "text": ["A dog."] * count} for split, count in Counter(kinds).elements()]
    hold_out_more(photos)
    assert Counter(photo["split"] for photo in photos if photo["split"] != "train") == SIZES
    moved = {(photo["was"], len(photo["text"])) for photo in photos if photo["split"] != photo["was"]}
    assert moved == {("train", 5)}


def measures(by_seed):
    return [Measure.mean_of(scores / 100) for scores in by_seed]


def test_a_difference_is_paired_by_photo_and_by_seed():
    random = np.random.default_rng(0)
    theirs = random.normal(100, 80, (3, 900)) + np.array([[0], [20], [40]])
    gains = random.normal(2, 30, (2, 900))
    mean, low, high = map(float, re.findall(r"[+-][\d.]+", difference(measures(theirs[:2] + gains), measures(theirs))))
    margin = 1.96 * gains.mean(axis=0).std() / 900**0.5
    assert mean == pytest.approx(gains.mean(), abs=0.05)
    assert (low, high) == pytest.approx((mean - margin, mean + margin), abs=0.2)


def test_a_run_comes_after_the_one_that_it_varies_and_reads_the_same_photos():
    earlier = {}
    for name, experiment in EXPERIMENTS.items():
        photos = {"boxes": "few"}.get(experiment.data, experiment.data)
        assert all(earlier[other].data == photos for other in (experiment.against, experiment.init) if other)
        earlier[name] = experiment
