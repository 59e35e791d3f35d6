import pickle
import subprocess
import sys
import time

import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.training.run_folder import RunFolder
from tests.conftest import SMALL
from tests.tfrecords_tools.test_writing import Encoder, captions
from tfrecords_tools import lease
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import as_path, check_outputs, replacing, sole_writer, visible_entries, write_text
from tfrecords_tools.sources import EncodedPhotos
from tfrecords_tools.splits import stated_splits
from tfrecords_tools.writing import write_dataset


@pytest.fixture
def ram(tmp_path, monkeypatch):
    """A folder that only TensorFlow can see. A path that is taken for a local one would land in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    yield f"ram://{tmp_path.name}"
    assert not list(tmp_path.glob("ram*"))


def upload(folder, to):
    for path in folder.rglob("[!.]*.*"):
        copy = as_path(to) / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())


@pytest.mark.parametrize("url", ["ram://a/b.json", "ram:///a/b.json", "ram://b.json", "ram://host:90/b.json"])
def test_a_url_keeps_its_spelling(url):
    path = as_path(url)
    assert str(path.parent / "b.json") == str(as_path(path)) == str(pickle.loads(pickle.dumps(path))) == url
    assert path.name == "b.json"


def test_a_missing_file_is_an_os_error(ram):
    for use in (as_path(f"{ram}/a").read_bytes, as_path(f"{ram}/a").stat):
        with pytest.raises(FileNotFoundError, match=f"{ram}/a"):
            use()


def test_a_failed_write_leaves_the_old_file(ram):
    (folder := as_path(ram)).mkdir()
    write_text(folder / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), replacing(folder / "a.txt") as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert (folder / "a.txt").read_text() == "old" and tf.io.gfile.listdir(ram) == ["a.txt"]


def test_a_remote_folder_has_one_writer_while_it_lives(ram, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL", 0.05)
    monkeypatch.setattr(lease, "EXPIRY", 1)
    (folder := as_path(ram)).mkdir()
    (folder / f"{lease.MARK_PREFIX}killed-{time.time_ns() - 2 * 10**9}").write_bytes(b"")
    with sole_writer(folder):
        time.sleep(1.2)
        with pytest.raises(InputError, match="Another command"), sole_writer(folder):
            pass
    assert not folder.iterdir()


def test_photos_and_a_data_set_that_is_updated(pictures, ram, tmp_path):
    upload(pictures / "photos", f"{ram}/photos")

    def write(rows, photos, out):
        source = EncodedPhotos(photos, encoder := Encoder())
        return write_dataset(rows, stated_splits(rows), source, out, overwrite=True), encoder.encoded

    write(captions(8), f"{ram}/photos", f"{ram}/data")
    remote, encoded = write(captions(10), f"{ram}/photos", f"{ram}/data")
    local, _ = write(captions(10), pictures / "photos", f"file://{tmp_path}/data")
    assert encoded == 2 and local.folder == tmp_path / "data" and remote.photos == f"{ram}/photos"
    assert visible_entries(remote.folder / "shards") == visible_entries(local.folder / "shards")
    for path in (local.folder / "shards").iterdir():
        assert (remote.folder / "shards" / path.name).read_bytes() == path.read_bytes()
    with sole_writer(local.folder), pytest.raises(InputError, match="Another command"):
        write(captions(10), pictures / "photos", f"file://{tmp_path}/data")
    with pytest.raises(InputError, match="holds other files"):
        write(captions(10), pictures / "photos", f"{ram}/photos")


def test_a_run_is_resumed_and_used(data, ram, vscap, monkeypatch):
    upload(data, f"{ram}/data")
    command = ["train", f"{ram}/data", "--out", f"{ram}/run", "--epochs", 1, "--set", "batch_size=4"]
    command += [f"{name}={size}" for name, size in SMALL.items()]
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "finish", lambda *_, **__: 1 / 0)
        assert "ZeroDivisionError" in vscap(*command)[2]
    status, output, messages = vscap(*command)
    assert status == 0 and output.startswith(f"{ram}/run/model.keras") and "Resuming after epoch 1" in messages
    assert "curves.png" in visible_entries(as_path(ram) / "run")
    assert [keras_vscap.inspect(f"{ram}/{name}")["kind"] for name in ("data", "run")] == ["data set", "model"]
    assert len(keras_vscap.evaluate(f"{ram}/run", f"{ram}/data", meteor=False, beam=1).results) == 12
    assert "would replace the model" in vscap(*command, "--init", f"{ram}/run")[2]


@pytest.mark.parametrize(("url", "message"), [("nonesuch://a", "no file system"), ("file://a/b", "three slashes")])
def test_a_url_that_leads_nowhere_is_told(url, message):
    with pytest.raises(InputError, match=message):
        as_path(url)


def test_a_backbone_on_the_model_hub_is_no_input_at_risk(tmp_path):
    (out := tmp_path / "out.csv").touch()
    with pytest.raises(InputError, match="would replace an input"):
        check_outputs([out], inputs=["hf://google/vit-base-patch16-224", f"file://{out}"], overwrite=True)


def test_local_paths_load_no_tensorflow(data):
    code = "import sys, keras_vscap.cli as c; c.main(sys.argv[1:]); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "inspect", f"file://{data}"], check=True, capture_output=True)
