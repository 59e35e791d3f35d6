"""Several devices, and several processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.training import self_critical
from keras_vscap.training.distribution import Distribution
from keras_vscap.utils.devices import name_devices
from tests.conftest import SMALL
from tests.toys import NO_DROPOUT
from tests.training.worker import placeless_sampler
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Part, read_batches

# A step has all 72 photos, since the order in which they come depends on the number of workers.
# Each device would draw its own dropout and hints.
XE = {"batch_size": 72, "epochs": 2, "learning_rate": 0.005, "clip_norm": 0.1, "hint_share": 0, **NO_DROPOUT, **SMALL}
SCST = {"objective": "scst", "batch_size": 72, "epochs": 1, "samples": 3, "learning_rate": 1e-4}


def command(data, out, objective="xe", init=None, **settings):
    start = ["--init", init] if init else []
    return [
        "train",
        data,
        "--out",
        out,
        "--objective",
        objective,
        *start,
        "--set",
        *map("{}={}".format, settings, settings.values()),
    ]


def run_all(*jobs):
    """Starts a process for each (arguments, environment) at once, and returns their exit statuses and messages."""
    with ExitStack() as stack:
        processes = []
        for arguments, environment in jobs:
            line = [sys.executable, "-m", "tests.training.worker", *map(str, arguments)]
            options = {"cwd": Path(__file__).parents[2], "env": os.environ | environment, "stderr": subprocess.PIPE}
            processes.append(stack.enter_context(subprocess.Popen(line, text=True, **options)))
            stack.callback(processes[-1].kill)
        messages = [process.communicate(timeout=600)[1] for process in processes]
        return [process.returncode for process in processes], messages


def two_workers():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    return [{"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}})} for n in range(2)]


def assert_alike(run, other):
    histories = [json.loads((path / "history.json").read_text()) for path in (run, other)]
    for ours, theirs in zip(*histories, strict=True):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-4)
    for ours, theirs in zip(*(keras_vscap.load_model(path).get_weights() for path in (run, other)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    keras_vscap.train(data, out, **XE)
    return out


@pytest.mark.slow
def test_two_workers_survive_a_kill_and_match_one_device(data, alone, tmp_path, monkeypatch):
    chief, other = two_workers()
    xe = [command(data, tmp_path / name / "xe", **XE) for name in ("chief", "other")]
    statuses, messages = run_all((xe[0], chief), (xe[1], other | {"DIE_AT_STEP": "40"}))
    assert statuses[0] != 0 and statuses[1] == -signal.SIGKILL
    assert "Another worker has stopped" in messages[0]

    scst = [command(data, tmp_path / name / "scst", init=alone, **SCST) for name in ("chief", "other")]
    statuses, messages = run_all(
        *zip([[*a, "+", *b] for a, b in zip(xe, scst, strict=True)], two_workers(), strict=True)
    )
    assert statuses == [0, 0], messages
    assert "Resuming after epoch 1" in messages[1] and not (tmp_path / "other").exists()
    assert_alike(tmp_path / "chief/xe", alone)

    monkeypatch.setattr(self_critical, "sampler", placeless_sampler)
    keras_vscap.train(data, tmp_path / "scst", init=alone, **SCST)
    assert_alike(tmp_path / "chief/scst", tmp_path / "scst")
    assert keras_vscap.load_model(tmp_path / "scst").schema == keras_vscap.load_model(alone).schema


@pytest.mark.slow
def test_two_devices_match_one(data, alone, tmp_path):
    statuses, messages = run_all((command(data, tmp_path, **XE), {"DEVICES": "2"}))
    assert statuses == [0] and "36 photos to each of 2 devices" in messages[0], messages
    assert_alike(tmp_path, alone)


@pytest.mark.parametrize(
    ("listing", "visible", "is_told"),
    [("GPU 0: Tesla T4", "0", True), ("GPU 0: Tesla T4", "", False), ("No devices found.", "0", False)],
)
def test_a_gpu_that_tensorflow_cannot_use_is_told(tmp_path, monkeypatch, caplog, listing, visible, is_told):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    for name in ("list_physical_devices", "get_visible_devices", "list_logical_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: [])
    caplog.set_level("INFO", "keras_vscap")
    Distribution()
    name_devices()
    assert "Device: CPU." in caplog.text and ("keras-vscap[cuda]" in caplog.text) == is_told
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_a_gpu_is_named(monkeypatch, caplog):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [tf.config.PhysicalDevice("GPU:0", kind)])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": "Tesla T4"})
    caplog.set_level("INFO", "keras_vscap")
    name_devices()
    assert "Device: GPU (Tesla T4)." in caplog.text


def test_workers_split_the_records_evenly(pictures, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecords_tools.writing.SHARD_RECORDS", 7)
    keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path, backbone=backbone, grid=1)
    manifest = Manifest.read(tmp_path)
    images = [entry.image.encode() for entry in manifest.entries("val")]
    assert {place for number in range(40) for place in Part(number, 40).of(24)} == set(range(24))
    for part, places in [(Part(0, 3), range(8)), (Part(1, 3), range(8, 16)), (Part(0, 40), [0])]:
        (batch,) = read_batches(manifest, "val", 24, dict, shuffle=True, part=part)
        assert sorted(batch["image"].numpy()) == sorted(images[place] for place in places)


@pytest.mark.parametrize(
    "config",
    [
        "{",
        "[1]",
        '{"cluster": {"worker": ["127.0.0.1:1"]}}',
        '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}',
        '{"cluster": {"ps": ["127.0.0.1:1"]}, "task": {"type": "ps", "index": 0}}',
    ],
)
def test_a_wrong_tf_config_is_told(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="TF_CONFIG must"):
        Distribution()
