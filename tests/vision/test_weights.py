"""A tower is downloaded alone, from a stand-in for the hub that counts what it is asked for."""

import hashlib
import io
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save

from keras_vscap.vision.weights import HUB_MODELS, HubModel, Pretrained, copy_tensors
from tfrecords_tools.errors import InputError

IMAGE = {"vision_model.a": np.arange(6, dtype="f").reshape(2, 3), "vision_model.b": np.ones(5, "f")}
WHOLE = save({"logit_scale": np.ones(1, "f"), "text_model.a": np.ones(10_000, "f"), **IMAGE, "z": np.ones(3, "f")})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub, tower = SimpleNamespace(content=WHOLE, sent=0), io.BytesIO()

    class Remote(io.BytesIO):
        def read(self, size):
            hub.sent += size
            return super().read(size)

    copy_tensors(io.BytesIO(WHOLE), tower, prefix="vision_model.")
    whole, part = (hashlib.sha256(content).hexdigest() for content in (WHOLE, tower.getvalue()))
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setitem(HUB_MODELS, "toy", HubModel("owner/toy", tmp_path.name, whole, {"vision_model": part}))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, revision: tmp_path / file)
    monkeypatch.setattr(huggingface_hub.HfFileSystem, "open", lambda *_, **__: Remote(hub.content))
    return hub


def test_only_the_tower_comes_and_the_checksum_stays_the_whole_files(hub):
    found = Pretrained.find("toy")
    np.testing.assert_equal(load_file(found.weights), IMAGE)
    assert found.checksum == hashlib.sha256(WHOLE).hexdigest()
    assert 0 < hub.sent < len(WHOLE) / 20


def test_it_comes_once_unless_it_is_damaged(hub):
    path, once = Pretrained.find("toy").weights, hub.sent
    assert Pretrained.find("toy").weights == path and hub.sent == once
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    np.testing.assert_equal(load_file(Pretrained.find("toy").weights), IMAGE)


def test_other_weights_are_not_kept(hub, tmp_path):
    hub.content = WHOLE.replace(IMAGE["vision_model.a"].tobytes(), bytes(24))
    with pytest.raises(InputError, match="wrong checksum"):
        Pretrained.find("toy")
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_a_whole_file_that_is_cached_already_serves(hub, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(WHOLE)
    assert Pretrained.find("toy").weights == tmp_path / "model.safetensors" and hub.sent == 0
