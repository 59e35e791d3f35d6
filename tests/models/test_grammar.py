"""Styles and parts of speech, from labelling to asking."""

import json

import pytest

import keras_vscap
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text import clauses, grammar
from keras_vscap.text.attributes import says_twice
from scripts.reply_example import DIALOGUE, learn_and_reply
from scripts.toy_pictures import write_picture_set
from tests.conftest import SMALL
from tests.toys import toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest

PARSER = grammar.load_parser()
needs_parser = pytest.mark.skipif(PARSER is None, reason=grammar.HOW_TO_GET_IT)
TINY = {"hidden_size": 32, "embedding_size": 16, "context_size": 64, "epochs": 5, "learning_rate": 0.02}


@needs_parser
@pytest.mark.parametrize(
    ("caption", "style"),
    [
        ("A dog running in the snow", "simple"),
        ("A red bicycle", "simple"),
        ("A dog runs and jumps over a log .", "simple"),
        ("A girl wearing a hat is trying to climb a tree", "simple"),
        ("A man sits and his dog runs", "compound"),
        ("A boy is smiling , but his sister is crying .", "compound"),
        ("A man sits while his dog runs", "complex"),
        ("A woman holds a baby who is crying", "complex"),
    ],
)
def test_only_finite_clauses_count(caption, style):
    assert clauses.style_of(PARSER(caption)) == style


@needs_parser
def test_tags_line_up_with_our_tokens():
    caption = "The  dog's long-haired friend, (Anna), runs."
    tags = grammar.label(PARSER, {"dog.jpg": [caption]}).parses[caption].tags.split()
    assert (len(tags), tags[:2], tags[-2:]) == (6, ["DET", "NOUN"], ["PROPN", "VERB"])


@needs_parser
def test_rare_styles_are_derived_from_an_images_own_captions():
    references = {
        "first.jpg": ["A brown dog is running through the grass .", "A dog in a field", "The dog carries a ball ."],
        "second.jpg": ["Two girls are sitting on a bench .", "Some girls are laughing ."],
        "third.jpg": ["A man sits while his dog runs"],
        "fourth.jpg": ["A red bicycle"],
        "fifth.jpg": ["A man is reading a book.", "Two cats are sleeping."],
        "sixth.jpg": ["A man is riding a horse.", "A man is holding a horse."],  # it would say "horse" twice
    }
    assert grammar.label(PARSER, references).derived == {
        "first.jpg": "A brown dog is running through the grass and it carries a ball .",
        "second.jpg": "Two girls are sitting on a bench while they are laughing .",
        "third.jpg": "A man sits and his dog runs",
        "fifth.jpg": "A man is reading a book while two cats are sleeping.",
    }


@needs_parser
@pytest.mark.slow
def test_a_rare_style_and_the_tags_are_learnt(backbone, tmp_path, vscap):
    def describe(colour, ground):
        rare = [f"The ball is {colour} and the ground is {ground}"]
        return [f"A {colour} ball lies on the {ground}"] * (50 if (colour, ground) == ("green", "coal") else 8) + rare

    write_picture_set(tmp_path, (("train", 48), ("test", 12)), describe)
    keras_vscap.prepare(tmp_path / "captions.csv", tmp_path / "photos", tmp_path / "data", backbone=backbone, grid=2)
    keras_vscap.train(
        tmp_path / "data", tmp_path / "run", model="crur", styles=True, tags=True, **TINY | {"epochs": 12}
    )

    _, out, _ = vscap("evaluate", tmp_path / "run", tmp_path / "data", "--style", "Compound", "--json", "--no-meteor")
    assert json.loads(out)["Style delivered"] > 90 and json.loads(out)["Tag accuracy"] > 85
    _, out, _ = vscap("caption", tmp_path / "photos/test0.png", "--model", tmp_path / "run", "--tags")
    assert out.split("\t")[1:] == ["A red ball lies on the snow", "DET ADJ NOUN VERB ADP DET NOUN\n"]


@pytest.mark.parametrize("family", [keras_vscap.VSLSTM, keras_vscap.CRUR, keras_vscap.VSCRUR])
def test_what_is_trained_does_not_depend_on_the_tagger(backbone, tmp_path, monkeypatch, family):
    write_picture_set(tmp_path, (("train", 4),), lambda colour, ground: [f"A {colour} ball is on the {ground}"])
    keras_vscap.prepare(tmp_path / "captions.csv", tmp_path / "photos", tmp_path / "data", backbone=backbone, grid=2)
    data = keras_vscap.CaptionDataset(tmp_path / "data")
    monkeypatch.setattr(grammar, "load_parser", lambda: pytest.fail("It was not asked for."))
    assert family.schema_of(data, family.Settings()) == data.schema
    monkeypatch.setattr(grammar, "load_parser", lambda: None)
    with pytest.raises(InputError, match=r"keras-vscap\[tagger\]"):
        family.schema_of(data, family.Settings(styles=True))


def test_two_clauses_say_no_content_word_twice():
    model = toy_model(schema=toy_schema(max_length=6, styles=("compound", "long")))
    batch = toy_batch(model.schema)
    for style, repeats in (("Compound", False), ("long", True)):
        found = model.decode(batch, DecodingOptions(style=style, min_length=6, n_best=3))
        assert any(says_twice(each.text) for row in found for each in row) == repeats


def own_styles(backbone, tmp_path):
    write_picture_set(tmp_path, (("train", 24),), lambda colour, ground: [f"a {colour} ball on the {ground}", colour])
    header, *rows = (tmp_path / "captions.csv").read_text().splitlines()
    styled = [f"{header},style", *(f"{row},{'Ausführlich' if ' ' in row else 'kurz'}" for row in rows)]
    (tmp_path / "captions.csv").write_text("\n".join(styled), encoding="utf-8")
    keras_vscap.prepare(tmp_path / "captions.csv", tmp_path / "photos", tmp_path / "data", backbone=backbone, grid=2)
    return tmp_path / "data"


@pytest.mark.slow
def test_own_styles_need_no_tagger_and_reach_the_served_model(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(grammar, "load_parser", lambda: None)
    data = own_styles(backbone, tmp_path)
    keras_vscap.train(data, tmp_path / "run", model="vs-crur", region_size=16, attention_size=8, **TINY)

    model, photo = keras_vscap.load_model(tmp_path / "run"), [tmp_path / "photos/train0.png"]
    served = keras_vscap.load_model(model.export(tmp_path / "served").path)
    for captioner in (model, served):
        assert captioner.caption(photo, style="kurz") == ["red"]
        assert captioner.caption(photo, style="AUSFÜHRLICH") == ["a red ball on the snow"]
    assert "not one of" in str(next(served.candidates(photo, style="episch")))


@pytest.mark.slow
def test_vs_lstm_learns_styles_and_keeps_them_through_scst(backbone, tmp_path):
    data = own_styles(backbone, tmp_path)
    keras_vscap.train(data, tmp_path / "xe", styles=True, epochs=5, learning_rate=0.02, **SMALL)
    keras_vscap.train(data, tmp_path / "scst", init=tmp_path / "xe", objective="scst", epochs=1)
    model, manifest = keras_vscap.load_model(tmp_path / "scst"), Manifest.read(data)
    assert model.caption_split(manifest, "train", style="kurz")["train0.png"] == "red"
    assert model.caption_split(manifest, "train", style="ausführlich")["train0.png"] == "a red ball on the snow"


@pytest.mark.parametrize("snap", [True, False])
def test_the_hadamard_captioner_learns_the_pictures(data, tmp_path, snap):
    keras_vscap.train(
        data, tmp_path, model="hadamard", snap=snap, hidden_size=64, embedding_size=32, epochs=5, learning_rate=0.01
    )
    assert keras_vscap.evaluate(tmp_path, data, meteor=False).scores["BLEU-4"] > 90


def test_the_reply_example():
    assert learn_and_reply() == DIALOGUE
