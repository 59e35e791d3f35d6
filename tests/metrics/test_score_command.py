import argparse
import json

import pytest

from keras_vscap.cli import score
from keras_vscap.metrics.report import METRICS
from tfrecords_tools.errors import InputError

TEXTS = {"dog.jpg": "a dog runs on grass", "cat.jpg": "a cat sits on a mat", "7.jpg": "two birds fly away"}
COCO = {
    "images": [{"id": number, "file_name": name} for number, name in enumerate(TEXTS, 7)],
    "annotations": [{"image_id": number, "caption": text} for number, text in enumerate(TEXTS.values(), 7)],
}
ROWS = [{"image": name, "caption": text} for name, text in TEXTS.items()]


@pytest.fixture
def vscap_score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(results, *options, references=COCO):
        (tmp_path / "results.json").write_text(json.dumps(results))
        (tmp_path / "references.json").write_text(json.dumps(references))
        parser = argparse.ArgumentParser()
        score.add_arguments(parser)
        score.run(parser.parse_args(["results.json", "references.json", "--no-meteor", *options]))
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in options else output

    return run


@pytest.mark.parametrize(
    "results",
    [ROWS, COCO["annotations"], [row | {"image": f"photos/{row['image']}"} for row in ROWS]],
    ids=["names", "ids", "paths"],
)
def test_results_find_their_images(vscap_score, results):
    report = vscap_score(results, "--json")
    assert tuple(report)[:7] == METRICS
    assert report["CIDEr"] == pytest.approx(1000)
    assert report["METEOR"] is None


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (ROWS[1:], r"no result for dog.jpg.\n.*--subset"),
        ([*ROWS, {"image": "cow.jpg", "caption": "a cow"}], "not in references.json: cow.jpg"),
        ([*ROWS, {"image": "more/cat.jpg", "caption": "a cat"}], "more than one result for cat.jpg"),
    ],
)
def test_mismatches_are_named(vscap_score, results, message):
    with pytest.raises(InputError, match=message):
        vscap_score(results)


def test_an_ambiguous_name_is_refused(vscap_score):
    references = [{"image": f"{folder}/dog.jpg", "caption": "a dog"} for folder in "ab"]
    with pytest.raises(InputError, match="could be a/dog.jpg, b/dog.jpg"):
        vscap_score(ROWS[:1], references=references)


def test_a_subset_is_scored_on_request(vscap_score, caplog):
    assert vscap_score(ROWS[1:], "--subset", "--json")["signature"].startswith("images:2|")
    assert "2 of 3 images. There is no result for dog.jpg" in caplog.text


def test_a_whole_split_needs_no_option(vscap_score, caplog):
    references = [row | {"split": split} for row, split in zip(ROWS, ["train", "test", "test"], strict=True)]
    assert vscap_score(ROWS[1:], "--json", references=references)["BLEU-4"] == pytest.approx(100)
    assert "test split only: 2 of 3 images" in caplog.text


def test_a_missing_score_is_explained(vscap_score, caplog):
    assert "CIDEr n/a" in " ".join(vscap_score(ROWS[:1], references=ROWS[:1]).split())
    assert "CIDEr is missing" in caplog.text


def test_every_option_at_once(vscap_score, tmp_path):
    other = [row | {"caption": ""} for row in COCO["annotations"]]
    (tmp_path / "other.json").write_text(json.dumps(other))
    (tmp_path / "train.json").write_text(json.dumps(ROWS[:1]))
    options = ["--intervals", "--compare=other.json", "--training-captions=train.json", "--per-image=each.jsonl"]

    report = vscap_score(ROWS, *options, "--json")
    assert report["intervals"]["ROUGE-L"] == pytest.approx({"low": 100, "high": 100})
    assert report["comparison"]["CIDEr"]["difference"] == pytest.approx(1000)
    assert report["diversity"]["novel_share"] == pytest.approx(2 / 3)
    rows = [json.loads(line) for line in (tmp_path / "each.jsonl").read_text().splitlines()]
    assert {row["image"]: row["caption"] for row in rows} == TEXTS

    table = " ".join(vscap_score(ROWS, *options, "--overwrite").split())
    assert "ROUGE-L 100.00 [100.00, 100.00] +100.00" in table
    assert "Novel captions 66.7%" in table


def test_a_rival_must_cover_the_same_images(vscap_score, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(ROWS[1:]))
    with pytest.raises(InputError, match="other.json has no result for dog.jpg"):
        vscap_score(ROWS, "--compare=other.json")


def test_an_unwritable_file_is_named(vscap_score):
    with pytest.raises(InputError, match="Cannot write nowhere"):
        vscap_score(ROWS, "--per-image=nowhere/each.jsonl")
