import argparse
import json

import pytest

from keras_vscap.cli import score
from keras_vscap.metrics.files import without_marks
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


GUESSES = {"dog.jpg": "a dog runs", "cat.jpg": "a cat on a mat", "7.jpg": "birds fly away"}
PLAIN = [{"image": name, "caption": text} for name, text in GUESSES.items()]


def both(truth, result):
    return [{"image": name, truth: TEXTS[name], "prompt": "Say it all.", result: GUESSES[name]} for name in TEXTS]


@pytest.mark.parametrize(
    ("truth", "result"),
    [
        ("caption", "generated_caption"),
        ("captions", "prediction"),
        ("ground_truth_caption", "Predicted Caption"),
        ("reference", "caption"),
        ("gt", "blip"),
        ("expected_output", "caption"),
        ("gt_response", "response"),
        ("answer", "model_output"),
        ("label", "text"),
        ("text", "hyp"),
    ],
)
def test_the_ground_truth_is_not_scored_as_the_result(vscap_score, truth, result):
    expected = vscap_score(PLAIN, "--json")
    assert vscap_score(both(truth, result), "--json") == expected and expected["CIDEr"] < 900


def test_one_file_can_hold_results_and_references(vscap_score):
    dictionaries = {"gts": {n: [text] for n, text in TEXTS.items()}, "res": {n: [text] for n, text in GUESSES.items()}}
    for file in (both("caption", "prediction"), both("ground_truth", "generated"), dictionaries):
        assert vscap_score(file, "--json", references=file) == vscap_score(PLAIN, "--json")


def test_each_file_has_the_options_that_its_errors_advise(vscap_score):
    file = both("caption", "blip")
    with pytest.raises(InputError, match="columns caption, blip. Choose one with --caption-column"):
        vscap_score(file)
    assert vscap_score(file, "--caption-column=blip", "--json") == vscap_score(PLAIN, "--json")

    with pytest.raises(InputError, match="Choose one with --compare-caption-column"):
        vscap_score(file, "--caption-column=blip", "--compare=results.json")
    options = ["--caption-column=blip", "--compare=results.json", "--compare-caption-column=caption", "--json"]
    assert vscap_score(file, *options)["comparison"]["ROUGE-L"]["difference"] < 0

    with pytest.raises(InputError, match="Choose one with --reference-caption-column"):
        vscap_score(ROWS, references=both("en", "de"))
    report = vscap_score(ROWS, "--reference-caption-column=en", "--json", references=both("en", "de"))
    assert report["ROUGE-L"] == pytest.approx(100)


@pytest.mark.parametrize(
    "form",
    [
        "<start> {} <end>",
        "startseq {} endseq",
        "<s>{}</s><pad>",
        "[CLS] {} [SEP]",
        "{}<|im_end|>",
        "sos {} eos",
        "{} end",
    ],
)
def test_start_and_end_marks_cost_nothing(vscap_score, caplog, form):
    def marked(rows):
        return [row | {"caption": form.format(row["caption"])} for row in rows]

    expected = vscap_score(PLAIN, "--json")
    assert vscap_score(marked(PLAIN), "--json") == expected and "removed start and end marks from 3" in caplog.text
    assert vscap_score(marked(PLAIN), "--json", references=marked(ROWS)) == expected


def test_words_that_only_look_like_marks_stay():
    texts = ["start of a race", "a dead end", "a sign says SOS"]
    assert without_marks(texts) == texts


def test_a_result_id_finds_the_photo_that_is_named_for_it(vscap_score):
    references = [{"image": f"val2014/COCO_val2014_{n:012}.jpg", "caption": t} for n, t in enumerate(TEXTS.values(), 7)]
    assert vscap_score(COCO["annotations"], "--json", references=references)["BLEU-4"] == pytest.approx(100)


def test_an_image_with_only_rejected_references_is_not_scored(vscap_score, caplog):
    annotations = [row | {"is_rejected": row["image_id"] == 7} for row in COCO["annotations"]]
    report = vscap_score(COCO["annotations"], "--json", references=COCO | {"annotations": annotations})
    assert report["signature"].startswith("images:2|") and "Not scoring dog.jpg" in caplog.text


def test_the_output_of_caption_is_scored_by_its_best(vscap_score):
    rows = [
        row | {"score": -1.5, "n_best": [{"caption": row["caption"]}, {"caption": "a second try"}]} for row in PLAIN
    ]
    assert vscap_score(rows, "--json") == vscap_score(PLAIN, "--json")
