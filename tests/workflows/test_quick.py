"""`caption` and `evaluate` in int8, with the tiny backbone counted among the known ones."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import keras_vscap
from keras_vscap.runtime.converted import ConvertedCaptioner
from keras_vscap.runtime.model_file import read_config
from keras_vscap.utils.cache import cache_folder
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.weights import HUB_MODELS, HubModel
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import MANIFEST_NAME

WITHOUT_TENSORFLOW = """
import sys
from keras_vscap.cli import main
from keras_vscap.utils.cache import cache_folder
from keras_vscap.vision.weights import HUB_MODELS, HubModel

HUB_MODELS["tiny"] = HubModel("", checksum=sys.argv[1])
assert main(sys.argv[2:]) == 0 and "tensorflow" not in sys.modules
"""


@pytest.fixture(autouse=True)
def checksum(run, monkeypatch):
    checksum = read_config(run / "model.keras")[1]["schema"]["encoder"]["checksum"]
    monkeypatch.setitem(HUB_MODELS, "tiny", HubModel("", checksum=checksum))
    return checksum


@pytest.fixture
def photos(pictures):
    return sorted(pictures.glob("photos/test*"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_best": 3, "ban": "green"},
        {"include": ["coal", "Zoë"], "prefix": "A", "no_repeat_ngram": 1},
        {"sample": True, "top_k": 1},
    ],
    ids=str,
)
def test_it_gives_what_the_keras_model_gives(run, photos, options):
    quick, exact = (keras_vscap.load_model(run, precision=precision) for precision in ("auto", "float32"))
    assert isinstance(quick, ConvertedCaptioner) and exact.trainable_weights
    *found, failure = quick.candidates([*photos, b"no photo"], **options)
    assert isinstance(failure, InputError)
    for ours, theirs in zip(found, exact.candidates(photos, **options), strict=True):
        assert np.exp([one.score for one in ours]) == pytest.approx(np.exp([one.score for one in theirs]), abs=0.05)
        assert ours[0].confidence == pytest.approx(theirs[0].confidence, abs=0.05)
        assert ours[0].text == theirs[0].text or {"ban", "include"} & options.keys()  # steering leaves near ties


def test_a_second_use_needs_no_tensorflow_and_evaluate_scores_it(run, data, photos, checksum, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("keras_vscap.models.feature_captioner.FeatureCaptioner.caption_split")  # no stored features
        scored = keras_vscap.evaluate(run, data, meteor=False).results
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, checksum, "caption", *photos, "--model", run, "--json"]
    rows = map(json.loads, subprocess.check_output(command).splitlines())
    assert {row["image"].rpartition("/")[2]: row["caption"] for row in rows} == scored


def test_a_new_request_holds_and_needs_no_conversion(run, photos, checksum):
    keras_vscap.load_model(run, precision="auto").caption(photos[:1])
    request = ["--ban", "red,SNOW", "--include", "blue", "--prefix", "A green", "--max-length", "7"]
    command = [
        sys.executable,
        "-c",
        WITHOUT_TENSORFLOW,
        checksum,
        "caption",
        *photos,
        "--model",
        run,
        "--json",
        *request,
    ]
    captions = [json.loads(row)["caption"] for row in subprocess.check_output(command).splitlines()]
    assert len(captions) == len(photos) and all(caption.startswith("A green ") for caption in captions)
    assert all(
        {"red", "snow", "blue"} & set(words) == {"blue"} and len(words) <= 7 for words in map(str.split, captions)
    )


@pytest.mark.parametrize("options", [{}, {"ban": "ball"}], ids=str)
def test_explain_is_of_the_very_caption_that_caption_gives(run, photos, options):
    """The int8 score differs from the Keras model's, so an equal score shows that the same graph ran."""
    ((quick,),) = keras_vscap.load_model(run, precision="auto").candidates(photos[:1], **options)
    found, exact = (keras_vscap.explain(run, photos[0], precision=each, **options) for each in ("auto", "float32"))
    assert (found.caption, found.score, found.confidence) == (quick.text, quick.score, quick.confidence)
    assert found.score != exact.score and " ".join(word.word for word in found.words) == found.caption
    if not options:
        attention = [[word.attention for word in each.words] for each in (found, exact)]
        np.testing.assert_allclose(*attention, atol=0.05)


def test_an_edit_needs_no_tensorflow_and_the_cached_decoder_is_an_export(run, photos, checksum):
    assert "coal" in keras_vscap.explain(run, photos[0], swapped={"snow": "coal"}).caption
    command = [
        sys.executable,
        "-c",
        WITHOUT_TENSORFLOW,
        checksum,
        "explain",
        photos[0],
        "--model",
        run,
        "--raise",
        "sand",
    ]
    assert b"Without the edits: A red ball on snow" in subprocess.check_output(command)
    cached = keras_vscap.load_model(max(cache_folder().glob("decoder-*"), key=os.path.getmtime))
    regions = keras_vscap.load_model(run, precision="auto").encode_photo(photos[0])["regions"]
    assert cached.caption_features(regions) == ["A red ball on snow"]


def test_a_model_that_is_trained_again_is_converted_again(run, photos, tmp_path):
    path = shutil.copy(run / "model.keras", tmp_path / "model.keras")
    before = keras_vscap.load_model(path, precision="auto").caption(photos)
    model = keras_vscap.load_model(path)
    model.to_words.bias.assign(-20 * model.to_words.bias)
    model.save_for_use(path)
    assert keras_vscap.load_model(path, precision="auto").caption(photos) != before


def test_without_its_photos_a_split_is_scored_from_its_features(run, data, tmp_path, caplog):
    moved = shutil.copytree(data, tmp_path / "data")
    manifest = json.loads((moved / MANIFEST_NAME).read_bytes())
    (moved / MANIFEST_NAME).write_text(json.dumps(manifest | {"photos": str(tmp_path / "gone")}))
    report = keras_vscap.evaluate(run, moved, meteor=False)
    assert report.results == keras_vscap.evaluate(run, data, meteor=False, precision="float32").results
    assert "stored features" in caplog.text


def test_mistakes_are_told_as_by_the_keras_model(run, photos, tmp_path):
    with pytest.raises(InputError, match="no style 'terse'"):
        keras_vscap.load_model(run, precision="auto").caption(photos, style="terse")
    with pytest.raises(InputError, match="auto or float32"):
        keras_vscap.load_model(run, precision="int4")


def test_prepare_runs_the_encoder_that_caption_has_converted(run, pictures, photos, tmp_path, monkeypatch):
    model = keras_vscap.load_model(run, precision="auto")
    expected = model.encode_photo(photos[0])["regions"][0]
    monkeypatch.setattr(ImageEncoder, "__init__", lambda *_: pytest.fail("It loads the backbone."))
    manifest = keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path, backbone=run)
    batch = next(iter(keras_vscap.CaptionDataset(tmp_path).features("test")))
    stored = batch["regions"][batch["image"] == photos[0].name][0]
    np.testing.assert_array_equal(stored, expected.astype(np.float16))
    assert manifest.encoder == model.encoder_description.get_config()
