import gc
from pathlib import Path

import pytest

import keras_vscap
from keras_vscap.cli import main
from keras_vscap.cli.train import GC_THRESHOLD
from scripts.toy_pictures import write_picture_set
from tests.backbones import write_backbone

SMALL = {"hidden_size": 32, "embedding_size": 16, "region_size": 32, "attention_size": 16}

gc.set_threshold(GC_THRESHOLD)  # as `vscap train` does, since most of the tests' time goes to tracing graphs


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSCAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "flickr8k").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return str(write_backbone(tmp_path_factory.mktemp("weights") / "tiny"))


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_picture_set(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def data(pictures, backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("data")
    keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", out, backbone=backbone, grid=2)
    return out


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A small VS-LSTM that has learnt the picture set."""
    out = tmp_path_factory.mktemp("run")
    keras_vscap.train(data, out, epochs=4, learning_rate=0.02, **SMALL)
    return out


@pytest.fixture
def vscap(capfd):
    """Runs a command in this process, and returns its exit status, output and messages."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run_command
