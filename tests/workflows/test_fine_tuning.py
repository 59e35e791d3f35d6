"""A trained model learns new words, attributes and styles."""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image

import keras_vscap
from keras_vscap import CRUR, VSCRUR, VSLSTM, CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.options import UNSURE, DecodingOptions
from keras_vscap.models.extending import extend, is_new_language
from keras_vscap.text import grammar
from keras_vscap.text.clauses import STYLES
from keras_vscap.text.word_counts import WordCounts
from keras_vscap.training.run_folder import BestCheckpoint
from keras_vscap.workflows.starting_point import Mixture, trained_model
from keras_vscap.workflows.train_config import VS_LSTM_PAPER, FineTuningConfig
from scripts.toy_pictures import write_picture_set
from tests.toys import toy_model

PARSER = grammar.load_parser()
FRUITS = {"red": "cherry", "green": "lime", "blue": "plum", "yellow": "lemon"}


@pytest.fixture(scope="module")
def fruit(backbone, tmp_path_factory):
    """The same kind of pictures, in new words, longer captions and the user's own styles."""
    folder = tmp_path_factory.mktemp("fruit")
    write_picture_set(folder, (("train", 24),), lambda colour, ground: [f"A {FRUITS[colour]} lies on the {ground}"])
    header, *rows = (folder / "captions.csv").read_text().splitlines()
    (folder / "captions.csv").write_text("\n".join([f"{header},style", *(f"{row},Brief" for row in rows)]))
    keras_vscap.prepare(folder / "captions.csv", folder / "photos", folder / "data", backbone=backbone, grid=2)
    return folder / "data"


@pytest.fixture(autouse=True)
def no_tagger(monkeypatch):
    monkeypatch.setattr(grammar, "load_parser", lambda: None)


def prepared(folder, backbone, count, captions_of, strange=False):
    write_picture_set(folder, (("train", count),), captions_of)
    for number, photo in enumerate((folder / "photos").iterdir() if strange else []):
        Image.new("RGB", (32, 32), (255, number, 255)).save(photo)
    keras_vscap.prepare(folder / "captions.csv", folder / "photos", folder / "data", backbone=backbone, grid=2)
    return folder / "data"


@pytest.fixture(autouse=True)
def few_memories(monkeypatch):
    monkeypatch.setattr("keras_vscap.training.rehearsal.PICTURES", 400)


def labelled_model(data, family, **settings):
    """As if it had been trained where there is a tagger."""
    schema = CaptionDataset(data).schema
    tags = {} if family is VSLSTM else {"tags": grammar.TAGS, "word_tags": (1,) * len(schema.vocabulary)}
    return toy_model(family, replace(schema, styles=tuple(sorted(STYLES)), **tags), **settings)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (VSLSTM, {"styles": True, "tied_embedding": True}),
        (VSCRUR, {"structure_size": 3}),
        (CRUR, {"feedback": "tags", "first_state": "attributes"}),
    ],
)
def test_an_extended_model_keeps_all_it_knew(data, fruit, family, settings):
    old = labelled_model(data, family, **settings)
    new, _ = extend(old, fruit)
    assert set(FRUITS.values()) < set(new.attribute_words) and new.schema.styles == (*old.schema.styles, "brief")
    assert new.schema.vocabulary.max_length == 6
    assert Schema.from_config(json.loads(json.dumps(new.schema.get_config()))) == new.schema

    batch = next(iter(CaptionDataset(data).batches("val"))) | {"styles": np.ones((24, 2), np.int32)}
    known = len(old.attribute_words)
    np.testing.assert_allclose(new.attributes(batch)[:, :known], old.attributes(batch), atol=1e-5)
    size = len(old.schema.vocabulary)
    new.to_words.bias.assign(np.where(np.arange(len(new.schema.vocabulary)) < size, new.to_words.bias.numpy(), -1e4))
    np.testing.assert_allclose(new(batch), old(batch), atol=1e-3)


def test_new_words_start_as_likely_as_they_are_and_the_detector_finds_them(run, fruit):
    keras.utils.set_random_seed(1)
    model, data = extend(keras_vscap.load_model(run), fruit)
    batch = next(iter(data.features("train")))
    chances = model.attributes(batch).numpy()[:, [model.attribute_words.index(name) for name in FRUITS.values()]]
    named = [list(FRUITS.values()).index(caption.split()[1].decode()) for (caption,) in batch["captions"].to_list()]
    assert (chances.argmax(axis=1) == named).mean() > 0.5  # twice what chance gives
    ids, bias = model.schema.vocabulary.ids, model.to_words.bias.numpy()
    assert bias[ids["lies"]] - bias[ids["lime"]] == pytest.approx(
        np.log(24.1 / 6.1), abs=1e-4
    )  # their counts, smoothed


def test_fine_tuning_learns_the_new_words_and_resumes(run, fruit, tmp_path, monkeypatch, caplog):
    def keep_and_stop(self, *arguments):
        keep(self, *arguments)
        raise KeyboardInterrupt

    # The new captions contradict the old ones on the very same pictures, so there is nothing to rehearse.
    keep, settings = BestCheckpoint.keep, {"init": run, "learning_rate": 0.02, "epochs": 3, "rehearse": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BestCheckpoint, "keep", keep_and_stop)
        keras_vscap.train(fruit, tmp_path, **settings)
    with caplog.at_level("INFO"):
        keras_vscap.train(fruit, tmp_path, **settings)
    assert "Resuming after epoch 1" in caplog.text
    written = keras_vscap.evaluate(tmp_path, fruit, "train", meteor=False).results
    assert {image: [text] for image, text in written.items()} == CaptionDataset(fruit).references("train")


def test_a_model_with_tags_is_fine_tuned_without_the_tagger(data, fruit, tmp_path):
    old = labelled_model(data, CRUR)
    old.save_for_use(tmp_path / "old.keras")
    logs = keras_vscap.train(fruit, tmp_path / "run", init=tmp_path / "old.keras", epochs=1)
    new = keras_vscap.load_model(tmp_path / "run")
    assert "tag_accuracy" not in logs and len(new.schema.word_tags) == len(new.schema.vocabulary)
    language = new.schema.language
    assert language.style_id("Brief") == 4 and language.style_id("simple") == old.schema.language.style_id("simple")


@pytest.mark.skipif(PARSER is None, reason=grammar.HOW_TO_GET_IT)
def test_with_the_tagger_new_words_get_their_usual_tags(data, fruit, monkeypatch):
    monkeypatch.setattr(grammar, "load_parser", lambda: PARSER)
    monkeypatch.setattr(grammar, "write_text", lambda *_: None)  # the other tests share this folder
    model, extended = extend(labelled_model(data, CRUR), fruit)
    assert grammar.TAGS[model.schema.word_tags[model.schema.vocabulary.ids["the"]]] == "DET"
    assert "tags" in extended.batches("train").element_spec


@pytest.mark.slow
def test_a_models_own_data_adds_nothing(run, data, fruit):
    model = keras_vscap.load_model(run)
    assert extend(model, data)[0].schema == model.schema
    tuned, _ = extend(model, fruit)
    assert extend(tuned, fruit)[0].schema == tuned.schema


def test_a_new_language_replaces_the_old_words_and_starts_from_their_meanings(run, backbone, tmp_path):
    colours = {"red": "rote", "green": "grüne", "blue": "blaue", "yellow": "gelbe"}
    german = prepared(tmp_path, backbone, 48, lambda colour, ground: [f"Eine {colours[colour]} Kugel auf X{ground}."])
    old = keras_vscap.load_model(run)
    new, _ = extend(old, german)
    assert not new.calibration.domains and new.rehearsal is None
    assert "ball" not in new.schema.vocabulary.ids and new.schema.vocabulary.closing == "."

    def vectors(model, words):
        return model.embedding.embeddings.numpy()[[model.schema.vocabulary.ids[word] for word in words]]

    distances = np.linalg.norm(vectors(new, colours.values())[:, None] - vectors(old, colours), axis=2)
    assert distances.argmin(axis=1).tolist() == [0, 1, 2, 3]


def test_the_schedule_follows_the_data_unless_it_is_given(run, data, fruit):
    def config(path, preset=None, **settings):
        given = FineTuningConfig.of(settings)
        return trained_model(run / "model.keras", Mixture(path), given, preset or {}, settings).config

    assert (config(data, rehearse=False).epochs, config(fruit).epochs) == (2, 2)
    paper = config(data, VS_LSTM_PAPER, epochs="7", rehearse=False)
    assert (paper.epochs, paper.batch_size, paper.learning_rate) == (7, 50, 5e-4)


def test_the_users_spelling_of_a_word_gets_its_attribute(run, backbone, tmp_path):
    titles = prepared(tmp_path, backbone, 24, lambda colour, ground: [f"Ball {colour.title()} On {ground}"])
    model, _ = extend(keras_vscap.load_model(run), titles, rehearse=False)
    ((_, red, *_),) = model.schema.vocabulary.encode(["Ball Red"]).to_list()
    assert model.attribute_words[model.hinted_columns[red] - 1] == "red"
    assert " red" in [token.text for token in model.schema.vocabulary.tokens]


def test_a_few_short_captions_of_new_things_are_no_new_language(run):
    schema = keras_vscap.load_model(run).schema
    assert not is_new_language(schema, WordCounts.of(["Trilobite fossil", "Brass menorah"] * 12))
    assert is_new_language(schema, WordCounts.of(["Ein Hund läuft mit einem Stock über die Wiese"] * 24))


@pytest.mark.slow
def test_a_few_corrections_are_learnt_and_the_rest_is_kept(shared, tmp_path):
    rows = [json.loads(line) for line in (shared / "things/labels.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["label"] in ("menorah", "pagoda") and row["split"] == "val"]
    lines = [f"{row['file_name']},{row['label'].title()}" for row in rows]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption", *lines]))
    keras_vscap.prepare(tmp_path / "captions.csv", shared / "things/photos", tmp_path / "data", backbone="mobile")
    keras_vscap.train(tmp_path / "data", tmp_path / "run", init="mobile", epochs=2)
    model = keras_vscap.load_model(tmp_path / "run")
    assert model.caption([shared / "things/photos" / row["file_name"] for row in rows]) == [
        row["label"].title() for row in rows
    ]
    others = [best for (best,) in model.candidates(sorted((shared / "coco-sample").rglob("*.jpg"))[:12])]
    assert sum(len(best.text.split()) > 4 for best in others) >= 10  # a close-up may take the new, short style
    assert np.median([best.confidence for best in others]) > 0.5


def test_a_model_that_has_forgotten_its_start_is_unsure_of_its_pictures(run, data, backbone, tmp_path):
    other = prepared(tmp_path, backbone, 24, lambda colour, ground: ["A ball sold by the dozen"], strange=True)
    keras_vscap.train(other, tmp_path / "run", init=run, rehearse=False, learning_rate=0.02)
    model, options = keras_vscap.load_model(tmp_path / "run"), DecodingOptions()
    old, new = (next(iter(CaptionDataset(each).features("train"))) for each in (data, other))
    assert np.mean([best.confidence < UNSURE for (best,) in model.decode(old, options)]) >= 0.9
    assert np.median([best.confidence for (best,) in model.decode(new, options)]) > 0.5

    model, extended = extend(keras_vscap.load_model(run), other, rehearse=False)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(extended.batches("train"), verbose=0)
    assert all(best.confidence == 0 for (best,) in model.decode(old, options))
