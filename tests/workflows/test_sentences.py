"""Sentences that have no photo: preparing them, and training on them alone or in a mix."""

import json
import shutil
import zlib

import keras
import numpy as np
import pytest

import keras_vscap
from keras_vscap import CaptionDataset
from keras_vscap.decoding.options import UNSURE
from keras_vscap.training.distribution import Distribution
from keras_vscap.vision.text_tower import SIZE, TextTower
from keras_vscap.workflows.train_config import CrossEntropyConfig
from keras_vscap.workflows.training import _epoch, _feed
from scripts.toy_pictures import SCENES
from tests.conftest import SMALL
from tfrecords_tools import writing
from tfrecords_tools.errors import InputError

SENTENCES = [f"A {colour} ball on {ground}{'!' * marks}" for colour, ground in SCENES for marks in range(8)]
QUICK = SMALL | {"learning_rate": 0.02}


def bag_of_words(tower, sentences):
    vectors = np.zeros((len(sentences), SIZE), np.float32)
    for vector, sentence in zip(vectors, sentences, strict=True):
        vector[[zlib.crc32(word.encode()) % SIZE for word in sentence.rstrip("!").split()]] = 5**-0.5
    return vectors


@pytest.fixture(scope="module", autouse=True)
def small_tower():
    """The real one, a download of 1 GB, has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextTower, "__call__", bag_of_words)
        yield


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("sentences") / "sentences.txt"
    path.write_text("\n".join(SENTENCES))
    return path


@pytest.fixture(scope="module")
def text(small_tower, lines, data):
    return keras_vscap.prepare_sentences(lines, lines.parent / "text", pairs=data).folder


def test_sentences_alone_teach_a_model_to_caption_photos(text, pictures, data, tmp_path, caplog):
    keras_vscap.train(text, tmp_path, epochs=4, punctuation=False, **QUICK)
    model = keras_vscap.load_model(tmp_path)
    captions = model.caption([pictures / f"photos/test{number}.png" for number in range(12)])
    assert sum(caption == f"A {c} ball on {g}" for caption, (c, g) in zip(captions, SCENES, strict=True)) >= 9
    assert not model.seen_photos.packed
    assert "Nothing was checked on photos" in caplog.text
    assert next(model.candidates([pictures / "photos/test0.png"]))[0].confidence == 0  # no photo has fitted it
    model.calibrate(CaptionDataset(data))
    assert next(model.candidates([pictures / "photos/test0.png"]))[0].confidence > UNSURE


def test_inspect_shows_sentences_and_only_they_need_the_new_format(text, data):
    facts = keras_vscap.inspect(text)
    assert (facts["kind"], facts["splits"]) == ("data set of sentences", {"train": {"sentences": 96, "shards": 1}})
    stored = [json.loads((folder / "manifest.json").read_text()) for folder in (text, data)]
    assert [(each["format_version"], "noise" in each) for each in stored] == [(2, True), (1, False)]


@pytest.mark.parametrize("backbone, size", [("siglip2-base", 768), ("dinov2-small", 384), ("mobile", 384)])
def test_the_shipped_maps_need_no_photo(backbone, size, lines, tmp_path, vscap):
    status, output, _ = vscap("prepare", lines, "--text-only", "--out", tmp_path, "--backbone", backbone)
    assert (status, output) == (0, f"{tmp_path}: 96 sentences\n")
    assert next(iter(CaptionDataset(tmp_path).features("train")))["regions"].shape == (96, 1, size)


def test_sentences_get_the_backbone_that_suits_them(lines, tmp_path):
    assert keras_vscap.prepare_sentences(lines, tmp_path).encoder["backbone"] == "siglip2-base"


def test_preparing_carries_on_and_embeds_no_sentence_twice(lines, tmp_path, monkeypatch):
    embedded = []

    def tower(self, sentences):
        if len(embedded) == 40 and sentences and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        embedded.extend(sentences)
        return bag_of_words(self, sentences)

    monkeypatch.setattr(writing, "SHARD_RECORDS", 40)
    monkeypatch.setattr(TextTower, "__call__", tower)
    with pytest.raises(KeyboardInterrupt):
        keras_vscap.prepare_sentences(lines, tmp_path / "data")
    keras_vscap.prepare_sentences(lines, tmp_path / "data")
    (more := tmp_path / "more.txt").write_text("One more\n" + lines.read_text())
    with pytest.raises(InputError, match="different data set"):
        keras_vscap.prepare_sentences(more, tmp_path / "data")
    assert keras_vscap.prepare_sentences(more, tmp_path / "data", overwrite=True).count("train") == 97
    assert sorted(embedded) == sorted([*SENTENCES, "One more"])


def test_mistakes_name_their_cure(lines, text, data, tmp_path, vscap):
    def refusal(*options):
        return vscap("prepare", lines, "--out", tmp_path / "new", *options)[2]

    assert "--pairs DATA" in refusal("--text-only", "--backbone", "resnet50")
    assert "--val-size is for photos" in refusal("--text-only", "--val-size", 3)
    assert "captioned training photos" in refusal("--text-only", "--pairs", text)
    assert "use --text-only" in refusal("--images", tmp_path, "--pairs", data)
    other = keras_vscap.prepare_sentences(lines, tmp_path / "other").folder
    for paths, weights, message in [
        ([data, other], None, "other features"),
        ([data, data], None, "twice"),
        ([data, text], [1], "one weight for each"),
        ([data, text], [1, float("nan")], "above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            CaptionDataset(paths, weights=weights)
    next((other / "shards").glob("noise-*")).write_bytes(b"")
    with pytest.raises(InputError, match="missing or damaged"):
        CaptionDataset(other).features("train")


def test_the_noise_is_fresh_in_each_epoch_and_has_the_stored_covariance(text):
    batches = CaptionDataset(text).batches("train", 48, seed=1)  # each has all the sentences
    draws = np.stack([b["regions"].numpy()[np.argsort(b["image"]), 0] for b in [*batches, *batches]])
    root = np.load(next((text / "shards").glob("noise-*"))).astype(float)
    assert len(np.unique(draws[:, 0], axis=0)) == len(draws) == 60
    noise = np.concatenate(draws - draws.mean(axis=0))
    assert np.linalg.norm(np.cov(noise.T) - root.T @ root) < 0.1 * np.linalg.norm(root.T @ root)


def test_a_mix_follows_its_weights_and_validates_on_photos(text, data):
    mix = CaptionDataset([text, data], weights=[0.5, 2])
    assert mix.manifest.folder == data and mix.references("val") == CaptionDataset(data).references("val")
    assert mix.count("train") == 96 + 72 and mix.grid_share == 144 / (48 + 144)
    assert sum(len(ids) for ids in mix.reference_ids()) == 96 + 72

    batches, samples = mix.batches("train", 4), []
    for epoch in (list(batches), list(batches)):
        assert len(epoch) == len(batches) == mix.steps(4) == 42
        sentences = [batch for batch in epoch if batch["mask"].shape == (8, 1)]
        assert len(sentences) == 6 and sum(batch["mask"].shape == (4, 5) for batch in epoch) == 36
        samples.append({name for batch in sentences for name in batch["image"].numpy()})
    assert len(samples[0]) == 48 and samples[0] != samples[1]


def trained_on(data):
    return [name.decode() for batch in data.batches("train") for name in batch["image"].numpy()]


def as_training_photos(data, folder, splits):
    manifest = json.loads((shutil.copytree(data, folder) / "manifest.json").read_text())
    manifest["shards"] = [shard | {"split": "train"} for shard in manifest["shards"] if shard["split"] in splits]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_photos_that_another_set_validates_on_are_left_out(data, tmp_path, caplog):
    mix = CaptionDataset([as_training_photos(data, tmp_path / "leaky", ["train", "val"]), data])
    assert set(trained_on(mix)) == set(CaptionDataset(data).references("train"))
    assert len(list(mix.batches("train"))) == mix.steps()
    assert "has held-out photos" in caplog.text


def test_a_set_of_nothing_but_held_out_photos_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="has only held-out photos"):
        CaptionDataset([as_training_photos(data, tmp_path / "leaky", ["val"]), data])


def test_a_resumed_mix_gets_the_batches_and_noise_of_an_unbroken_one(text, data):
    config, distribution = CrossEntropyConfig(epochs=2), Distribution(None)
    keras.utils.set_random_seed(1)
    batches_of, steps = _epoch(CaptionDataset([data, text], weights=[1, 0.5]), config, distribution)
    whole, resumed = (
        [float(batch["regions"][0, 0, 0]) for batch in _feed(batches_of, steps, config, first, distribution)]
        for first in (0, 1)
    )
    assert whole[steps:] == resumed != whole[:steps]


def test_scst_refines_on_a_mix(run, text, data, tmp_path, vscap):
    options = ["--init", run, "--objective", "scst", "--epochs", 1, "--set", "samples=2", "batch_size=8"]
    status, output, messages = vscap("train", data, text, "--weights", 1, 2, "--out", tmp_path, *options)
    assert status == 0 and "validation CIDEr" in output and "96 sentences (weight 2)" in messages


def test_a_large_sets_token_counts_are_exact_for_words_and_near_for_the_rest(text, monkeypatch):
    data = CaptionDataset(text)
    exact, words = data.token_counts(), list(data.schema.vocabulary.ids.values())
    monkeypatch.setattr("keras_vscap.data.dataset.SAMPLED_CAPTIONS", 48)
    sampled = data.token_counts()
    assert (sampled[words] == exact[words]).all() and sampled.sum() == pytest.approx(exact.sum(), rel=0.1)


def test_sentences_that_only_held_out_photos_have_are_left_out(text, pictures, backbone, tmp_path, caplog):
    rows = (pictures / "captions.csv").read_text().splitlines()
    table = tmp_path / "captions.csv"
    table.write_text("\n".join(row for row in rows if not row.endswith("A red ball on snow,train")))
    data = keras_vscap.prepare(table, pictures / "photos", tmp_path / "data", backbone=backbone, grid=2).folder

    mix = CaptionDataset([data, text])
    sentences = {entry.image: entry.captions[0].rstrip("!") for entry in mix.sources[1].entries("train")}
    learnt = {sentences[name] for name in trained_on(mix) if name in sentences}
    assert learnt == set(sentences.values()) - {"A red ball on snow"}
    assert "has held-out references" in caplog.text
    assert "A red ball on snow" not in {caption.rstrip("!") for caption in mix.captions("train")}
