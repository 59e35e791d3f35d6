import os

import pytest

from keras_vscap.utils import cache
from keras_vscap.utils.cache import converted


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VSCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_each_key_and_version_is_converted_once(folder, monkeypatch):
    assert converted("decoder", "../a", lambda: b"first") == b"first"
    assert converted("decoder", "../a", lambda: b"second") == b"first"
    assert converted("decoder", "b", lambda: b"third") == b"third"
    monkeypatch.setattr(cache, "GRAPH_VERSION", 0)
    assert converted("decoder", "b", lambda: b"fourth") == b"fourth"
    assert len(list(folder.iterdir())) == 2 and list(folder.parent.iterdir()) == [folder]


def test_a_shipped_file_serves_only_its_own_model_and_version(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CONVERTED_FOLDER", tmp_path)
    for key in "ab":
        (tmp_path / cache.file_name("decoder", key)).write_bytes(cache.stamped(b"shipped", "a"))
    assert [converted("decoder", key, lambda: b"new") for key in "ab"] == [b"shipped", b"new"]
    monkeypatch.setattr(cache, "GRAPH_VERSION", 0)
    assert converted("decoder", "a", lambda: b"new") == b"new"


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-1], lambda old: old.replace(b"i", b"o")])
def test_a_damaged_file_is_made_again(folder, damage):
    converted("decoder", "a", lambda: b"first")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert converted("decoder", "a", lambda: b"second") == converted("decoder", "a", lambda: b"third") == b"second"


def test_the_least_recently_used_goes_and_a_users_file_never(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 300)
    folder.mkdir()
    (folder / "mine.tflite").write_bytes(bytes(1000))
    for key in "ab":
        converted("decoder", key, lambda: bytes(100))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    for key in "ac":
        converted("decoder", key, lambda: bytes(100))
    assert [converted("decoder", key, lambda: b"new") for key in "acb"] == [bytes(100), bytes(100), b"new"]
    assert (folder / "mine.tflite").exists()


def test_a_folder_that_cannot_be_written_costs_only_time(folder, caplog):
    folder.touch()  # unlike permissions, this stops root too
    assert converted("decoder", "a", lambda: b"first") == b"first"
    assert "VSCAP_CACHE" in caplog.text
