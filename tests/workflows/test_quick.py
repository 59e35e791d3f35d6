"""`caption` and `evaluate` in int8, with the tiny backbone counted among the known ones."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import keras_vscap
from keras_vscap.runtime.model_file import read_config
from keras_vscap.vision.weights import HUB_MODELS, HubModel
from keras_vscap.workflows.quick import QuickCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import MANIFEST_NAME

WITHOUT_TENSORFLOW = """
import sys
from keras_vscap.cli import main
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


@pytest.mark.parametrize("options", [{}, {"n_best": 3, "ban": "green"}, {"sample": True, "top_k": 1}], ids=str)
def test_it_gives_what_the_keras_model_gives(run, photos, options):
    quick, exact = (keras_vscap.load_model(run, precision=precision) for precision in ("auto", "float32"))
    assert isinstance(quick, QuickCaptioner) and exact.trainable_weights
    *found, failure = quick.candidates([*photos, b"no photo"], **options)
    assert isinstance(failure, InputError)
    for ours, theirs in zip(found, exact.candidates(photos, **options), strict=True):
        assert np.exp([one.score for one in ours]) == pytest.approx(np.exp([one.score for one in theirs]), abs=0.05)
        assert ours[0].confidence == pytest.approx(theirs[0].confidence, abs=0.05)
        assert ours[0].text == theirs[0].text or "ban" in options  # a ban leaves near ties


def test_a_second_use_needs_no_tensorflow_and_evaluate_scores_it(run, data, photos, checksum, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("keras_vscap.models.feature_captioner.FeatureCaptioner.caption_split")  # no stored features
        scored = keras_vscap.evaluate(run, data, meteor=False).results
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, checksum, "caption", *photos, "--model", run, "--json"]
    rows = map(json.loads, subprocess.check_output(command).splitlines())
    assert {row["image"].rpartition("/")[2]: row["caption"] for row in rows} == scored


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
