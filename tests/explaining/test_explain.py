import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import fontManager
from PIL import ExifTags, Image

from keras_vscap import CRUR, HadamardCaptioner, explain, load_model, train
from keras_vscap.explaining.editing import Edits
from keras_vscap.explaining.explanation import ExplainedWord
from keras_vscap.explaining.fonts import families_for
from keras_vscap.runtime import model_file
from keras_vscap.runtime.base import PhotoCaptioner
from scripts.experiments import editing
from tests.conftest import SMALL
from tests.explaining.toys import box_model
from tfrecords_tools.errors import InputError

GREY = Image.new("RGB", (40, 80), "grey")


def test_the_command_agrees_with_caption_and_writes_a_figure(vscap, run, pictures, tmp_path):
    photo = pictures / "photos/test0.png"
    status, out, _ = vscap("explain", photo, "--model", run, "--json", "--out", tmp_path / "a.png", "--attributes", 3)
    found, captioned = json.loads(out), json.loads(vscap("caption", photo, "--model", run, "--json")[1])
    assert status == 0 and Image.open(tmp_path / "a.png").width == 2100
    assert found["caption"] == captioned["caption"] == " ".join(word["word"] for word in found["words"])
    assert found["score"] == pytest.approx(captioned["score"], abs=1e-4)
    width, height = Image.open(photo).size
    assert found["grid"] == 2 and found["regions"][2] == [width / 2, 0, width, height / 2]
    assert len(found["attributes"]) == 3 and "edits" not in found
    for word in found["words"]:
        assert sum(word["attention"]) == pytest.approx(1) and word["region"] == 1 + np.argmax(word["attention"][1:])
        assert word["box"] == found["regions"][word["region"]] and "tag" not in word


def test_the_manual_s_example_runs(run, pictures, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/explaining.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "runs/xe")
    shutil.copy(pictures / "photos/test0.png", "dog.jpg")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names := {})
    assert Path("dog.pdf").read_bytes().startswith(b"%PDF") and names["edited"].unedited.caption


def test_boxes_are_in_the_upright_photo_s_pixels(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (2400, 1200)).save(tmp_path / "turned.jpg", exif=exif)
    found = explain(box_model(), tmp_path / "turned.jpg")
    assert found.size == (1200, 2400) and found.preview.size == (512, 1024) and found.grid is None
    assert found.regions == ((0, 0, 1200, 2400), (0, 0, 600, 600), (600, 1200, 1200, 2400))
    assert all(word.box in found.regions[1:] and word.tag in ("NOUN", "VERB") for word in found.words)
    assert {word.box for word in explain(box_model(regions=1), GREY).words} == {(0, 0, 40, 80)}


def test_the_picture_is_brightest_where_the_attention_is():
    found = explain(box_model(), GREY)
    word = ExplainedWord("x", None, 2, (20, 0, 40, 40), (0.5, 0.05, 0.35, 0.05, 0.05))
    for explanation in (found, replace(found, grid=2)):
        quarters = np.asarray(explanation.picture(word, 160).convert("L")).reshape(2, 80, 2, 40).mean((1, 3))
        assert quarters[0, 1] > 1.5 * np.delete(quarters, 1).max()


def test_words_stay_text_in_the_figure(tmp_path):
    model = box_model()
    found = explain(model, GREY, raised=model.attribute_words[0], min_length=4, no_repeat_ngram=1)
    found.save(tmp_path / "figure.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "figure.svg").iterfind(".//{*}text")]
    assert f"Edited: {found.caption}" in texts and f"As detected: {found.unedited.caption}" in texts
    assert all(texts.count(word) == 3 for word in model.attribute_words)  # a bar, and a picture in each sentence
    assert found.words[0].tag in texts


def test_other_fonts_fill_in_and_a_character_that_none_has_is_named(caplog, monkeypatch):
    own = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", own)
    assert families_for("dog собака") == ["DejaVu Sans"] and len(families_for("aⒶ")) == 2 and not caplog.text
    assert families_for("a狗") == ["DejaVu Sans"] and "狗" in caplog.text


def test_models_without_attention_give_what_they_have(tmp_path):
    for model, tagged in ((box_model(CRUR), True), (box_model(HadamardCaptioner, snap=False), False)):
        found = explain(model, GREY, suppressed=model.attribute_words[:1])
        assert found.unedited.caption == model.caption([GREY])[0] and len(found.attributes) == 4
        assert all(word.box is None and bool(word.tag) == tagged for word in found.words)
        found.save(tmp_path / "figure.svg", overwrite=True)
    with pytest.raises(InputError, match="overwrite"):
        found.save(tmp_path / "figure.svg")
    with pytest.raises(InputError, match="export cannot be explained"):
        explain(PhotoCaptioner(), GREY)


def test_edits_change_only_their_own_columns():
    detected = np.full((2, 4), 0.5)
    edits = Edits.of("CAFE\u0301", swapped={"dog": "cat"}, strength=3)
    assert edits.apply(detected, ["dog", "sun", "cat", "café"]).tolist() == [[-2, 0.5, 3, 3]] * 2
    assert (detected == 0.5).all()


def test_a_swap_changes_its_own_word_and_moves_the_attention(vscap, data, pictures, tmp_path):
    train(data, tmp_path, epochs=10, learning_rate=0.02, **SMALL)
    command = ["explain", pictures / "photos/test0.png", "--model", tmp_path, "--swap", "snow=coal"]
    found = json.loads(vscap(*command, "--json")[1])
    assert found["edits"] == {"coal": 1, "snow": 0}
    assert (found["unedited"]["caption"], found["caption"]) == ("A red ball on snow", "A red ball on coal")

    # The ground fills every cell, so it is a swap of the ball that gives the attention somewhere else to go.
    found = json.loads(
        vscap(*command[:-1], "red=blue", "--prefix", "A red ball on snow", "--max-length", 5, "--json")[1]
    )
    # Every step of both was fed the same words, so only the attributes can have moved the attention.
    before, after = (np.array([word["attention"] for word in each["words"]]) for each in (found["unedited"], found))
    moved = np.abs(after - before).sum(axis=1)
    assert moved[0] == 0 and moved[1:].max() > 0.01  # they act through the cell's state, so not at the first step


def test_the_experiment_counts_what_explain_does(run, data, pictures):
    model = load_model(run)
    trial = editing.Trial(model, editing.CaptionDataset(data, schema=model.schema), "test")
    photos, removed = list(trial.references), []
    for image, column in trial.chosen["suppress"].items():
        word = model.attribute_words[column]
        found = explain(model, pictures / "photos" / photos[image], suppressed=word)
        removed.append(word not in found.caption.lower().split())
    assert trial.measure("suppress", 1)["worked"] == pytest.approx(100 * np.mean(removed), abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--raise", "snoww"], "Did you mean 'snow'"),
        (["--raise", "snow", "--suppress", "Snow"], "both raised and suppressed"),
        (["--swap", "snow"], "OLD=NEW"),
        (["--strength", "nan"], "strength must be"),
        (["--attributes", "0"], "at least 1"),
        (["--out", "figure.doc"], "no figure format"),
        (["--out", "nowhere/figure.png"], "no folder"),
        (["--out", "photo.png"], "would replace an input, photo.png"),
    ],
)
def test_a_mistake_is_one_line(vscap, run, pictures, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pictures / "photos/test0.png", "photo.png")
    status, out, err = vscap("explain", "photo.png", "--model", run, *arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1) and cause in err


def test_without_a_model_the_shipped_default_serves(vscap, run, pictures, monkeypatch):
    monkeypatch.setitem(model_file.SHIPPED, "default", run / "model.keras")
    assert vscap("explain", pictures / "photos/test0.png")[1].startswith("A red ball on snow\nAttributes: ")
