"""Downloads, through the hub's own client, from a stand-in on loopback that counts what it sends."""

import hashlib
import io
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save

from keras_vscap.vision import weights
from keras_vscap.vision.weights import HUB_MODELS, HubModel, Pretrained, copy_tensors
from scripts.benchmarks.browser import QuietHandler, static_server
from tfrecords_tools.errors import InputError

IMAGE = {"vision_model.a": np.arange(6, dtype="f").reshape(2, 3), "vision_model.b": np.ones(50, "f")}
WHOLE = save({"logit_scale": np.ones(1, "f"), "text_model.a": np.ones(10_000, "f"), **IMAGE, "z": np.ones(3, "f")})
HEADER_BYTES = 8 + int.from_bytes(WHOLE[:8], "little")
TOWER_BYTES = sum(tensor.nbytes for tensor in IMAGE.values())
REVISION = "a" * 40


def tower():
    copy_tensors(io.BytesIO(WHOLE), file := io.BytesIO(), prefix="vision_model.")
    return file.getvalue()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It refuses everything once it has sent `limit` bytes of weights, or if it has an `error`."""
    hub = SimpleNamespace(files={"config.json": b"{}", "model.safetensors": WHOLE}, sent=0, limit=np.inf, error=None)
    hub.folder = tmp_path / "models--owner--toy/snapshots" / REVISION

    class Hub(QuietHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            if hub.error or hub.sent >= hub.limit:
                self.answer(403, b"", {"X-Error-Code": hub.error})
            elif "/tree/" in self.path or "/paths-info/" in self.path:
                listing = [
                    {"type": "file", "path": name, "size": len(hub.files[name]), "oid": ""} for name in hub.files
                ]
                self.answer(200, json.dumps(listing).encode())
            elif self.path.startswith("/api/"):
                self.answer(200, json.dumps({"id": "owner/toy", "sha": REVISION}).encode())
            elif name not in hub.files:
                self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
            else:
                first, last = map(int, re.findall(r"\d+", self.headers.get("Range", "0-999999")))
                content = hub.files[name][first : last + 1]
                hub.sent += len(content) if name == "model.safetensors" else 0
                self.answer(200, content, {"ETag": hashlib.sha256(hub.files[name]).hexdigest()})

        do_HEAD = do_POST = do_GET

        def answer(self, status, content, headers=()):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            for header in {"Content-Length": len(content), "X-Repo-Commit": REVISION, **dict(headers)}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

    whole, part = (hashlib.sha256(content).hexdigest() for content in (WHOLE, tower()))
    monkeypatch.setitem(HUB_MODELS, "toy", HubModel("owner/toy", REVISION, whole, {"vision_model": part}))
    monkeypatch.setattr(weights, "CHUNK_BYTES", 32)
    with static_server(tmp_path, Hub) as address:
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.HfFileSystem, "cachable", False)  # or it would keep this address
        yield hub


def test_only_the_tower_comes_and_the_checksum_stays_the_whole_files(hub):
    found = Pretrained.find("toy")
    np.testing.assert_equal(load_file(found.weights), IMAGE)
    assert found.checksum == hashlib.sha256(WHOLE).hexdigest()
    assert hub.sent == HEADER_BYTES + TOWER_BYTES


def test_it_comes_once_unless_it_is_damaged(hub):
    with ThreadPoolExecutor() as together:
        (path,) = {found.weights for found in together.map(Pretrained.find, ["toy"] * 2)}
    assert Pretrained.find("toy").weights == path and hub.sent == HEADER_BYTES + TOWER_BYTES
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    np.testing.assert_equal(load_file(Pretrained.find("toy").weights), IMAGE)


def test_an_interrupted_download_carries_on(hub):
    hub.limit = HEADER_BYTES + TOWER_BYTES // 2
    with pytest.raises(InputError, match="Cannot download"):
        Pretrained.find("toy")
    hub.limit = np.inf
    np.testing.assert_equal(load_file(Pretrained.find("toy").weights), IMAGE)
    assert hub.sent == 2 * HEADER_BYTES + TOWER_BYTES
    assert not list(hub.folder.glob("*.incomplete"))


def test_a_copy_carries_on_from_any_byte():
    whole = tower()
    for size in range(len(whole) + 1):
        target = io.BytesIO()
        target.write(whole[:size])
        copy_tensors(io.BytesIO(WHOLE), target, prefix="vision_model.")
        assert target.getvalue() == whole


def test_a_log_shows_the_progress(hub, caplog):
    with caplog.at_level(logging.INFO, weights.__name__):
        Pretrained.find("toy")
    assert caplog.text.count("Downloading: ") == TOWER_BYTES // weights.CHUNK_BYTES


def test_other_weights_are_not_kept(hub):
    hub.files["model.safetensors"] = WHOLE.replace(IMAGE["vision_model.a"].tobytes(), bytes(24))
    with pytest.raises(InputError, match="wrong checksum"):
        Pretrained.find("toy")
    assert [path.name for path in hub.folder.iterdir() if path.suffix != ".lock"] == ["config.json"]


def test_a_whole_file_that_is_cached_already_serves(hub):
    hub.folder.mkdir(parents=True)
    (hub.folder / "model.safetensors").write_bytes(WHOLE)
    assert Pretrained.find("toy").weights == hub.folder / "model.safetensors" and hub.sent == 0


def test_a_gated_model_asks_for_a_login(hub):
    hub.error = "GatedRepo"
    with pytest.raises(InputError, match="owner/toy is gated.*hf auth login"):
        Pretrained.find("hf://owner/toy")


def test_a_sharded_model_is_not_blamed_on_the_connection(hub):
    hub.files["model-00001-of-00002.safetensors"] = hub.files.pop("model.safetensors")
    with pytest.raises(InputError, match="owner/toy has no model.safetensors.*shards"):
        Pretrained.find("hf://owner/toy")


def test_naflex_is_refused_before_its_weights_come(hub):
    hub.files["config.json"] = b'{"model_type": "siglip2", "vision_config": {"model_type": "siglip2_vision_model"}}'
    with pytest.raises(InputError, match="NaFlex"):
        Pretrained.find("hf://owner/toy")
    assert hub.sent == 0


@pytest.mark.parametrize("tensor", ["other", "vision_model.embeddings.patch_embedding.weight"])
def test_weights_that_do_not_fit_siglip_are_a_clear_error(tmp_path, tensor):
    from keras_vscap.vision.networks import load_network

    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "siglip", "vision_config": sizes}))
    (tmp_path / "model.safetensors").write_bytes(save({tensor: np.ones((4, 768), "f")}))
    with pytest.raises(InputError, match="not those of the SigLIP"):
        load_network(tmp_path)
