import random
import subprocess
import sys

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from keras_vscap.metrics import Scorer
from tfrecords_tools.errors import InputError

REFERENCES = {"dog": ["A dog runs on the grass.", "a brown dog"], "cat": ["A cat sits on a mat."]}
RESULTS = {"dog": "a dog runs", "cat": "a cat on a mat"}


def assert_as_pycocoevalcap(report, results, references):
    """`results` and `references` are tokenized, and sorted by image."""
    expected = {"ROUGE-L": Rouge().compute_score(references, results)}
    expected["CIDEr"] = Cider().compute_score(references, results)
    for n, scores in enumerate(zip(*Bleu().compute_score(references, results, verbose=0), strict=True), 1):
        expected[f"BLEU-{n}"] = scores
    for name, (total, each) in expected.items():
        assert report.scores[name] == pytest.approx(100 * total, abs=1e-9)
        ours = [scores[name] for scores in report.per_image().values()]
        np.testing.assert_allclose(ours, 100 * np.array(each), atol=1e-9)


def random_case(seed, images=30):
    rng = random.Random(seed)

    def caption(shortest):
        return " ".join(rng.choices("abcde", k=rng.randint(shortest, 12)))

    references = {f"{image:03}": [caption(1) for _ in range(rng.randint(1, 5))] for image in range(images)}
    return {image: caption(0) for image in references}, references


@pytest.mark.parametrize("seed", range(5))
def test_random_captions_score_as_in_pycocoevalcap(seed, monkeypatch):
    monkeypatch.setattr("keras_vscap.metrics.scorer.BLOCK", 1 + 8 * seed)
    results, references = random_case(seed)
    report = Scorer(references).score(results)
    assert_as_pycocoevalcap(report, {image: [text] for image, text in results.items()}, references)


@pytest.mark.parametrize("corpus", ["flickr8k", "coco"])
def test_raw_captions_score_as_in_pycocoevalcap(corpus, request, java_tokenize):
    raw = dict(sorted(request.getfixturevalue(corpus).items())[:500])
    scorer = Scorer({image: texts[1:] for image, texts in raw.items()})
    report = scorer.score({image: texts[0] for image, texts in raw.items()})
    tokenized = java_tokenize(raw).items()
    assert_as_pycocoevalcap(report, {i: texts[:1] for i, texts in tokenized}, {i: t[1:] for i, t in tokenized})


def test_scoring_leaves_tensorflow_unloaded():
    check = "import sys, keras_vscap.metrics.files; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_scorer_can_be_used_again_in_any_order():
    scorer = Scorer(REFERENCES)
    first = scorer.score(RESULTS)
    scorer.score({"dog": "wholly new words", "cat": "more of them"})
    assert scorer.score(dict(reversed(RESULTS.items()))).per_image() == first.per_image()
    assert first.scores["METEOR"] is None
    assert first.signature.startswith("images:2|refs:1-2|tok:ptb|")


@pytest.mark.parametrize("gap", ["\n", "\r", "\r\n", "\u2028", "\x85", "\x0b"])
def test_line_breaks_move_no_score(gap):
    broken = {image: text.replace(" ", gap) for image, text in RESULTS.items()}
    assert Scorer(REFERENCES).score(broken).per_image() == Scorer(REFERENCES).score(RESULTS).per_image()


def test_chinese_gets_credit_for_part_of_a_sentence():
    scorer = Scorer({"dog": ["一只狗在草地上跑。"], "cat": ["猫坐在垫子上。"]})
    report = scorer.score({"dog": "一只狗在雪地上跑", "cat": "猫坐在椅子上"}, meteor=True)
    assert report.scores["BLEU-1"] == pytest.approx(100 * 12 / 14)
    assert "tok:ptb+char" in report.signature
    assert report.scores["METEOR"] is None
    assert "English" in report.notes[0]


def test_one_image_has_no_cider_and_no_intervals():
    report = Scorer({"dog": ["a dog runs"]}).score({"dog": "a dog runs"})
    assert report.scores["CIDEr"] is None
    assert report.scores["ROUGE-L"] == pytest.approx(100)
    assert "two or more images" in report.notes[0]
    with pytest.raises(InputError, match="two or more"):
        report.intervals()


def test_empty_captions_score_zero_and_are_named():
    report = Scorer(REFERENCES).score({"dog": "", "cat": "..."})
    assert set(report.scores.values()) == {0, None}
    assert "cat, dog" in report.notes[0]


@pytest.mark.parametrize(
    ("results", "references", "message"),
    [
        ({"dog": "a dog"}, REFERENCES, "no result for cat"),
        (RESULTS | {"cow": "a cow"}, REFERENCES, "no references for cow"),
        (RESULTS, REFERENCES | {"cat": []}, "references for cat"),
        (RESULTS, REFERENCES | {"cat": "a bare string"}, "references for cat"),
        ({}, {}, "no references"),
    ],
)
def test_mismatches_are_named(results, references, message):
    with pytest.raises(InputError, match=message):
        Scorer(references).score(results)


def test_intervals_have_the_width_that_the_standard_error_predicts():
    results, references = random_case(0, images=400)
    report = Scorer(references).score(results)
    intervals = report.intervals()
    assert all(low < report.scores[name] < high for name, (low, high) in intervals.items())
    standard_error = np.std([scores["CIDEr"] for scores in report.per_image().values()]) / 400**0.5
    assert intervals["CIDEr"].high - intervals["CIDEr"].low == pytest.approx(3.92 * standard_error, rel=0.1)


def test_a_paired_comparison_finds_a_gain_that_overlapping_intervals_hide():
    results, references = random_case(1, images=400)
    scorer = Scorer(references)
    plain = scorer.score(results)
    better = scorer.score(results | {image: references[image][0] for image in list(results)[:10]})
    assert better.intervals()["ROUGE-L"].low < plain.intervals()["ROUGE-L"].high
    gain = better.compare(plain)["ROUGE-L"]
    assert 0 < gain.low < gain.difference < gain.high
    assert gain.p_value < 0.01
    assert plain.compare(plain)["BLEU-4"] == (0, 0, 0, 1)
    with pytest.raises(InputError, match="same images"):
        plain.compare(Scorer(REFERENCES).score(RESULTS))


def test_diversity():
    results = {"1": "A dog.", "2": "a dog", "3": "a cat with a", "4": ""}
    report = Scorer({image: [f"photo {image}"] for image in results}).score(results)
    assert vars(report.diversity(iter(["a DOG"]))) == {
        "distinct_share": 0.75,
        "novel_share": 0.5,
        "dangling_share": 0.25,
        "words_used": 4,
        "mean_length": 2,
    }
    assert report.diversity().novel_share is None


@pytest.mark.parametrize("first", ["iki", "İki".lower(), "İKİ"])
def test_turkish_case_does_not_count(first):
    references = {"a": ["İki köpek karda koşuyor."], "b": ["Işıklı bir sokakta yürüyen adam."]}
    results = {"a": f"{first} köpek karda koşuyor", "b": "ışıklı bir sokakta yürüyen adam"}
    assert Scorer(references).score(results).scores["BLEU-4"] == pytest.approx(100)
