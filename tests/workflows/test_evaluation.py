"""No score counts a photo that the model trained on."""

import json
import shutil
import zipfile

import pytest

import keras_vscap
from keras_vscap.metrics.word_errors import word_errors
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError


def prepared(pictures, backbone, folder, photos):
    """A test split of copies of `photos`, under new names."""
    (folder / "photos").mkdir()
    for number, name in enumerate(photos):
        shutil.copy(pictures / "photos" / name, folder / f"photos/{number}.png")
    rows = [f"{number}.png,A ball number {number},test" for number in range(len(photos))]
    (folder / "captions.csv").write_text("\n".join(["image,caption,split", *rows]))
    keras_vscap.prepare(folder / "captions.csv", folder / "photos", folder / "data", backbone=backbone, grid=2)
    return folder / "data"


def test_trained_photos_are_left_out_and_counted(run, data, pictures, backbone, tmp_path, vscap):
    mixed = prepared(pictures, backbone, tmp_path, ["train0.png", "test0.png", "train1.png", "test1.png"])
    assert list(keras_vscap.evaluate([run, run], mixed, meteor=False).results) == ["1.png", "3.png"]
    _, out, messages = vscap("evaluate", run, mixed, "--json", "--no-meteor")
    assert json.loads(out)["Photos left out"] == 2 and "trained on 2" in messages
    assert len(keras_vscap.evaluate(run, data, "train", meteor=False).results) == 72


def test_an_export_says_that_it_cannot_check(data, tmp_path, caplog):
    class Export(PhotoCaptioner):
        source = tmp_path / "model.tflite"

        def caption(self, photos, **options):
            return ["A ball"] * len(photos)

    Export.source.write_bytes(b"\0\0\0\0TFL3")
    keras_vscap.evaluate(Export(), data, "train", meteor=False)
    assert not caplog.text
    keras_vscap.evaluate(Export(), data, meteor=False)
    assert "does not record its training photos" in caplog.text


def test_a_split_of_only_trained_photos_is_an_error(run, pictures, backbone, tmp_path):
    with pytest.raises(InputError, match="trained on every photo"):
        keras_vscap.evaluate(run, prepared(pictures, backbone, tmp_path, ["train0.png", "train1.png"]))


def test_settings_that_the_weights_cannot_fill_are_refused_before_any_are_made(run, tmp_path):
    with zipfile.ZipFile(run / "model.keras") as old, zipfile.ZipFile(tmp_path / "huge.keras", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"hidden_size": 32', b'"hidden_size": 60000'))
    with pytest.raises(InputError, match="weights, which it does not hold"):
        keras_vscap.load_model(tmp_path / "huge.keras")


def test_missed_and_wrong_words_show_that_the_product_is_right_and_the_colour_is_not():
    references = {"a": ["A red shirt"], "b": ["Red shoe", "The red boot", "Red shoe for men"], "c": ["A blue shirt"]}
    errors = word_errors({"a": "Blue shirt", "b": "A blue shoe", "c": "The blue shirt"}, references)
    assert errors == {"missed": [("red", 2, 2)], "wrong": [("blue", 2, 3)]}


def test_a_run_with_no_gain_says_so_and_is_scored_beside_its_start(run, data, backbone, tmp_path, vscap):
    start, out = shutil.copy(run / "model.keras", tmp_path / "start.keras"), tmp_path / "run"
    ruinous = ["--backbone", backbone, "--epochs", 1, "--set", "learning_rate=1", "rehearse=false"]
    _, result, _ = vscap("train", data, "--init", start, "--out", out, *ruinous)
    assert "no gain" in result and "for the start model" in result and "for the nearest training photo" in result
    assert keras_vscap.load_model(out).get_config() == keras_vscap.load_model(start).get_config()

    report = json.loads(vscap("evaluate", out, data, "--backbone", backbone, "--json", "--no-meteor")[1])
    assert report["baselines"]["start"] == report["CIDEr"] and report["baselines"]["nearest"] > report["CIDEr"] / 3
    start.write_bytes(b"another model")
    _, table, messages = vscap("evaluate", out, data, "--no-meteor")
    assert "has changed" in messages and "CIDEr of the start" not in table
    assert "CIDEr of nearest" in table and "Missed words" in table
