import gzip
import os
import shutil
import sys

import numpy as np
import pytest
from pycocoevalcap.meteor.meteor import Meteor

from keras_vscap.metrics import Scorer, meteor
from keras_vscap.text.scored_words import tokenize


@pytest.fixture
def quick_java(java, tmp_path, monkeypatch):
    """The real Java and jar with a paraphrase table of one entry, since the whole one takes long to load."""
    table = tmp_path / "paraphrases.gz"
    table.write_bytes(gzip.compress(b"0.5\nis running\nruns on\n"))
    (tmp_path / "java").write_text(f'#!/bin/sh\nexec "{shutil.which("java")}" "$@" -a "{table}"\n')
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def test_meteor_equals_pycocoevalcap_even_under_a_decimal_comma(quick_java, coco, monkeypatch):
    references = {image: texts[1:] for image, texts in coco.items()}
    results = {image: texts[0] for image, texts in coco.items()}
    awkward = {"0a": "a dog ||| runs\ron\u2028grass", "0b": "", "0c": "Café dogs run on grass", "0d": "zebra"}
    results |= awkward
    references |= {image: ["café dogs run on grass", "a puppy ||| is\nrunning"] for image in awkward}

    def tokenized(texts):
        return [" ".join(tokenize(text)) for text in texts]

    total, each = Meteor().compute_score(
        {image: tokenized(references[image]) for image in sorted(results)},
        {image: tokenized([results[image]]) for image in results},
    )
    monkeypatch.setenv("_JAVA_OPTIONS", "-Duser.language=de -Duser.country=DE")
    monkeypatch.setenv("LC_ALL", "C")
    report = Scorer(references).score(results, meteor=True)
    assert report.scores["METEOR"] == pytest.approx(100 * total)
    np.testing.assert_allclose([row["METEOR"] for row in report.per_image().values()], 100 * np.array(each))


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (None, "needs Java"),
        (f"#!{sys.executable}\nraise SystemExit('no room for the heap')", "no room for the heap"),
        (f"#!{sys.executable}\nimport time; time.sleep(60)", "did not finish"),
        (f"#!{sys.executable}\n", "did not answer"),
        (f"#!{sys.executable}\nprint('hello')", "did not answer"),
        ("not a program", "did not start"),
    ],
    ids=["missing", "dying", "stuck", "silent", "babbling", "broken"],
)
def test_a_bad_java_costs_only_meteor(program, reason, tmp_path, monkeypatch):
    if program:
        (tmp_path / "java").write_text(program)
        (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    if reason == "did not finish":
        monkeypatch.setattr(meteor, "STARTUP_SECONDS", 0.2)
    report = Scorer({"1": ["a dog"], "2": ["a cat"]}).score({"1": "a dog", "2": "a cat"}, meteor=True)
    assert [name for name, score in report.scores.items() if score is None] == ["METEOR"]
    (note,) = report.notes
    assert reason in note
    assert "\n" not in note
