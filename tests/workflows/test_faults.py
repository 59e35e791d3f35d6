"""Nothing loses a user's work."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import keras_vscap
from keras_vscap.training.review import faults, review
from keras_vscap.training.run_folder import RunFolder, best_of, is_stale, noise_margin
from scripts.toy_pictures import write_picture_set
from tests.conftest import SMALL
from tfrecords_tools.errors import InputError

SETTINGS = {"epochs": 4, "learning_rate": 0.02, **SMALL}  # those of the `run` fixture

# Every file is put in place by a rename, so the moments around each rename are all the states that a kill can leave.
KILLED_AT_A_RENAME = """
import itertools, os, signal, sys
from keras_vscap.cli import main
from tfrecords_tools import writing

writing.SHARD_RECORDS, moments, rename = 30, itertools.count(1), os.replace

def rename_and_die(source, target):
    for is_before in (True, False):
        if ".draft-" in str(source) and next(moments) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        if is_before:
            rename(source, target)

os.replace = rename_and_die
sys.exit(main(sys.argv[2:]))
"""


def killed_then_finished(moments, *command):
    for current in (*moments, 0):
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(current), *map(str, command)])
        assert done.returncode == (-signal.SIGKILL if current else 0)
        yield


def weights(run):
    return keras_vscap.load_model(run).get_weights()


@pytest.mark.slow
def test_prepare_carries_on_after_each_kill(pictures, backbone, data, tmp_path):
    command = ["prepare", pictures / "captions.csv", "--images", pictures / "photos", "--out", tmp_path]
    finished = {}
    for _ in killed_then_finished([5, 3, 6, 9], *command, "--backbone", backbone, "--grid", 2):
        stamps = {path: path.with_suffix(".tfrecord").stat().st_mtime_ns for path in tmp_path.glob("shards/[!.]*.json")}
        assert stamps and stamps.items() >= finished.items()
        finished = stamps
    ours, whole = (next(iter(keras_vscap.CaptionDataset(path).features("train"))) for path in (tmp_path, data))
    np.testing.assert_array_equal(ours["regions"], whole["regions"])
    assert not list(tmp_path.rglob(".draft*"))


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(data, run, tmp_path, capfd):
    command = [
        "train",
        data,
        "--out",
        tmp_path,
        "--overwrite",
        "--set",
        *(f"{key}={value}" for key, value in SETTINGS.items()),
    ]
    for _ in killed_then_finished([4, 9, 12], *command):
        keras_vscap.load_model(tmp_path)
    assert "Resuming after epoch" in capfd.readouterr().err
    for resumed, unbroken in zip(weights(tmp_path), weights(run), strict=True):
        np.testing.assert_allclose(resumed, unbroken, atol=1e-3)
    losses = [[logs["loss"] for logs in json.loads((path / "history.json").read_text())] for path in (tmp_path, run)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_a_finished_run_is_replaced_only_when_asked(data, run):
    stamp = (run / "model.keras").stat().st_mtime_ns
    assert keras_vscap.train(data, run, **SETTINGS) == json.loads((run / "summary.json").read_text())
    with pytest.raises(InputError, match="differs in epochs"):
        keras_vscap.train(data, run, **SETTINGS | {"epochs": 5})
    with pytest.raises(InputError, match="starts from"):
        keras_vscap.train(data, run, init=run, overwrite=True)
    assert (run / "model.keras").stat().st_mtime_ns == stamp


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_an_overwritten_run_stays_until_the_new_one_is_whole(data, run, tmp_path, monkeypatch, caplog):
    out, damaged = (shutil.copytree(path, tmp_path / name) for name, path in (("run", run), ("data", data)))
    settings = SETTINGS | {"epochs": 1, "overwrite": True, "tensorboard": True}
    shard = next(damaged.glob("shards/train*.tfrecord"))
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(Exception, match="corrupted|damaged"):
        keras_vscap.train(damaged, out, **settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "finish", Mock(side_effect=KeyboardInterrupt))
        keras_vscap.train(data, out, **settings)
    assert files_of(out) == files_of(run)

    caplog.set_level("INFO", "keras_vscap")
    assert keras_vscap.train(data, out, **settings)["epoch"] == 1 and "Resuming after epoch 1" in caplog.text
    assert {path.name for path in out.iterdir()} - {".lock"} == {*files_of(run), "tensorboard"}
    assert list(out.glob("tensorboard/train/events*"))
    assert not all(map(np.array_equal, weights(out), weights(run)))


@pytest.mark.parametrize("renames", range(5))
def test_a_replacement_that_is_stopped_while_it_moves_in_is_not_trained_again(run, tmp_path, monkeypatch, renames):
    old, new = {"objective": "xe"}, {"objective": "scst"}
    folder = RunFolder(shutil.copytree(run, tmp_path / "run"))
    (folder.path / "settings.json").write_text(json.dumps(old))
    replacement = folder.claim(new, overwrite=True)
    for name in ("history.json", "curves.png", "summary.json"):
        shutil.copy(run / name, replacement.path)
    shutil.copy(Path(__file__).parents[1] / "stored/1/model.keras", replacement.model)
    wanted, rename, count = files_of(replacement.path), os.replace, itertools.count()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(os, "replace", lambda *paths: rename(*paths) if next(count) < renames else 1 / 0)
        folder.claim(new, overwrite=True)
    assert folder.model.read_bytes() in (wanted["model.keras"], (run / "model.keras").read_bytes())
    assert folder.claim(new, overwrite=True).summary and files_of(folder.path) == wanted


@pytest.mark.parametrize("harm", ["deleted", "cut short", "a bit flipped"])
def test_a_run_whose_model_is_lost_has_not_finished(run, tmp_path, harm):
    folder = RunFolder(shutil.copytree(run, tmp_path / "run"))
    content = bytearray(folder.model.read_bytes())
    content[len(content) // 2] ^= 1
    folder.model.unlink()
    if harm != "deleted":
        folder.model.write_bytes(content[:1000] if harm == "cut short" else content)
    assert folder.claim(json.loads((run / "settings.json").read_text()), overwrite=False).summary is None
    shutil.copy(run / "model.keras", folder.model)  # as the first epoch of the new attempt would
    assert folder.summary is None


@pytest.mark.slow
def test_a_resumed_run_whose_model_is_lost_ends_with_one(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "finish", Mock(side_effect=KeyboardInterrupt))
        keras_vscap.train(data, tmp_path, **SETTINGS | {"epochs": 1})
    kept = weights(tmp_path)
    (tmp_path / "model.keras").unlink()
    keras_vscap.train(data, tmp_path, **SETTINGS | {"epochs": 1})
    assert all(map(np.array_equal, weights(tmp_path), kept))


@pytest.mark.parametrize("name", ["notes.txt", "settings.json"])
def test_someone_elses_folder_is_left_alone(data, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="new --out"):
        keras_vscap.train(data, tmp_path, overwrite=True, **SETTINGS)
    assert (tmp_path / name).read_text() == "{}"


def test_scst_refuses_captions_that_its_starting_model_cannot_write(run, backbone, tmp_path):
    write_picture_set(tmp_path, (("train", 4),), lambda colour, ground: ["Ein Kreis auf dem Boden"])
    keras_vscap.prepare(tmp_path / "captions.csv", tmp_path / "photos", tmp_path / "data", backbone=backbone, grid=2)
    with pytest.raises(InputError, match="100% of the training captions' words.*objective xe"):
        keras_vscap.train(tmp_path / "data", tmp_path / "run", init=run, objective="scst")


@pytest.mark.parametrize("settings", [{}, {"batch_size": 72, "epochs": 1}], ids=["in an epoch", "by the last update"])
def test_a_loss_that_is_no_number_leaves_the_last_good_model(data, run, tmp_path, settings):
    with pytest.raises(InputError, match="no longer a number"):
        keras_vscap.train(data, tmp_path, init=run, learning_rate=1e38, clip_norm=0, rehearse=False, **settings)
    assert all(map(np.array_equal, weights(tmp_path), weights(run)))


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_while_saving_leaves_the_old_file(run, tmp_path, monkeypatch, fault):
    def half_save(self, path):
        path.write_bytes(b"half")
        raise fault

    model = keras_vscap.load_model(run)
    model.save_for_use(tmp_path / "model.keras")
    monkeypatch.setattr(type(model), "save", half_save)
    with pytest.raises(type(fault)):
        model.save_for_use(tmp_path / "model.keras")
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    assert all(map(np.array_equal, weights(tmp_path), weights(run)))


def test_a_lucky_early_epoch_on_few_photos_is_not_kept():
    history = [{"epoch": epoch, "val_CIDEr": score} for epoch, score in enumerate([20, 48.5, 42, 45.6, 47.5, 47])]
    assert best_of(history, noise_margin(50))["epoch"] == 5 and not is_stale(history, 4, noise_margin(50))
    assert best_of(history, noise_margin(1000))["epoch"] == 1
    history[0]["val_CIDEr"] = 47.2  # no margin lets a run end below its start
    assert best_of(history, noise_margin(50))["epoch"] == 4


def test_the_best_epoch_is_kept_and_patience_runs_out():
    history = [{"epoch": epoch, "val_CIDEr": score} for epoch, score in enumerate([5, 9, 8, 7], 1)]
    assert best_of(history)["epoch"] == 2
    assert is_stale(history, 2) and not is_stale(history, 3)
    assert best_of([{"epoch": 1}, {"epoch": 2}])["epoch"] == 2


@pytest.mark.slow
def test_the_last_epoch_is_kept_on_request_though_it_is_worse(run, data, tmp_path):
    ruinous = {"init": run, "epochs": 2, "patience": 1, "learning_rate": 1.0, "rehearse": False}
    best, last = (keras_vscap.train(data, tmp_path / keep, keep=keep, **ruinous) for keep in ("best", "last"))
    assert (best["epoch"], last["epoch"]) == (0, 2) and last["val_CIDEr"] < best["val_CIDEr"] / 2
    assert not all(map(np.array_equal, weights(tmp_path / "last"), weights(tmp_path / "best")))


def test_collapse_is_told(run, data, caplog):
    model, dataset = keras_vscap.load_model(run), keras_vscap.CaptionDataset(data)
    with caplog.at_level("INFO"):
        review(model, dataset)
    assert caplog.text.count("reference:") == 3 and "caption:   'A blue ball on coal'" in caplog.text
    assert "The captions" not in caplog.text
    kernels = [weight for weight in model.detector.weights if weight.name == "kernel"]
    for weight in (model.embedding.embeddings, *kernels):  # the photo also reaches the words through the attribute gate
        weight.assign(0 * weight)
    review(model, dataset)
    assert "all alike: 24 of 24" in caplog.text


def test_a_stutter_is_told_unless_the_references_have_it():
    captions = ["Một người người đang đang bóng", "A man with a hat with a hat", "A dog", "A cat"]
    assert faults(captions, [[f"Photo {n}"] for n in range(4)]) == [
        f"The captions stutter: 2 of 4 do, as in {captions[0]!r}."
    ]
    assert not faults(captions, [[caption] for caption in captions])


@pytest.mark.slow
def test_twelve_photos_in_three_scripts_with_default_settings(backbone, tmp_path):
    colours = {"red": "红 लाल roter", "green": "绿 हरी grüner", "blue": "蓝 नीली blauer", "yellow": "黄 पीली gelber"}

    def describe(colour, ground):
        chinese, hindi, german = colours[colour].split()
        return [
            {
                "snow": f"雪地上有一个{chinese}色的球",
                "coal": f"कोयले पर एक {hindi} गेंद है",
                "sand": f"Ein {german} Ball im Sand",
            }[ground]
        ]

    write_picture_set(tmp_path, (("train", 12),), describe)
    keras_vscap.prepare(tmp_path / "captions.csv", tmp_path / "photos", tmp_path / "data", backbone=backbone)
    keras_vscap.train(tmp_path / "data", tmp_path / "xe")
    keras_vscap.train(tmp_path / "data", tmp_path / "scst", init=tmp_path / "xe", objective="scst", epochs=2)
    keras_vscap.load_model(tmp_path / "scst").export(tmp_path / "model.tflite", "tflite")
    written = keras_vscap.evaluate(tmp_path / "model.tflite", tmp_path / "data", "train", meteor=False).results
    assert {image: [text] for image, text in written.items()} == keras_vscap.CaptionDataset(
        tmp_path / "data"
    ).references("train")
