import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.quantized import QuantizedEncoder
from keras_vscap.workflows import cluster, preparing
from tfrecords_tools import writing
from tfrecords_tools.errors import InputError
from tfrecords_tools.shards import ShardStore


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


@pytest.mark.parametrize(
    ("spread", "message"),
    [(["--workers", 2], "in 2 processes"), (["--pipeline", "runner=DirectRunner", "streaming=false"], "with Beam")],
)
def test_workers_write_what_one_process_does(pictures, backbone, data, tmp_path, vscap, monkeypatch, spread, message):
    if "Beam" in message:
        pytest.importorskip("apache_beam")
        monkeypatch.setattr("grpc.server", lambda *_, **__: pytest.fail("a server"))
        monkeypatch.setattr("apache_beam.runners.portability.prism_runner.PrismRunner", None)  # it downloads
    receive, received = ShardStore.receive, []  # it checks that a worker wrote the shard
    monkeypatch.setattr(ShardStore, "receive", lambda *arguments: received.append(receive(*arguments)))
    command = ["prepare", pictures / "captions.csv", "--images", pictures / "photos", "--backbone", backbone]
    command += ["--grid", 2, "--out", tmp_path, *spread]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    assert vscap(*command)[::2] == (0, f"Device: CPU.\nWriting 3 shards {message}.\n") and len(received) == 3
    assert contents(tmp_path) == {path: held for path, held in contents(data).items() if "labels" not in path.name}
    assert vscap(*command)[::2] == (0, "Device: CPU.\n")


def test_the_int8_encoder_travels_as_its_description(data):
    description = EncoderDescription.from_config(json.loads((data / "manifest.json").read_text())["encoder"])
    encoder = QuantizedEncoder(description, ImageEncoder.from_description(description))
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    expected, packed = encoder(pixels)[0], pickle.dumps(encoder)
    copy = pickle.loads(packed)
    assert len(packed) < 2000 and copy.description == encoder.description
    np.testing.assert_array_equal(copy(pixels)[0].vectors, expected.vectors)


def test_a_dead_worker_is_an_error_and_the_others_leave():
    class Fatal(str):
        def __reduce__(self):
            return os._exit, (9,)

    with pytest.raises(InputError, match="worker died.*fewer --workers"):
        cluster.ProcessWorkers(2)(Fatal(), [("train", [])] * 3)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(stop):
    code = """
import signal
from keras_vscap.workflows.cluster import ProcessWorkers

class Endless:
    def __reduce__(self):
        return exec, ("import time; print('working', flush=True); time.sleep(100)",)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
ProcessWorkers(2)(Endless(), [("train", [])] * 9)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        assert b"working" in command.stdout.readline()
        command.send_signal(stop)
        command.communicate(timeout=30)  # the output ends only when every worker has closed it
    assert command.returncode == -stop


def test_beam_options_keep_their_types():
    pytest.importorskip("apache_beam")
    given = {"pipeline_type_check": False, "streaming": False, "experiments": ("a", "b"), "num_workers": "3"}
    options = cluster.BeamWorkers(given | {"no_use_public_ips": True}).options.get_all_options()
    assert [options[name] for name in (*given, "use_public_ips")] == [False, False, ["a", "b"], 3, False]


def test_beam_is_kept_from_listening_on_the_network():
    pytest.importorskip("apache_beam")
    with pytest.raises(InputError, match="Use --workers"):
        cluster.BeamWorkers({"direct_running_mode": "multi_processing"})


def test_dask_gets_its_scheduler_and_single_shards():
    pytest.importorskip("apache_beam")
    pytest.importorskip("dask.distributed")
    runner = {"runner": "apache_beam.runners.dask.dask_runner.DaskRunner"}
    options = cluster.BeamWorkers(runner | {"dask_client_address": "tcp://127.0.0.1:8786"}).options.get_all_options()
    assert (options["address"], options["partition_size"]) == ("tcp://127.0.0.1:8786", 1)
    with pytest.raises(InputError, match="dask_client_address"):
        cluster.BeamWorkers(runner)


def test_workers_that_write_elsewhere_are_told(pictures, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "BeamWorkers", lambda options: lambda store, parts: None)
    with pytest.raises(InputError, match="that they all reach"):
        keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path, backbone=backbone, pipeline={})
    assert not (tmp_path / writing.MANIFEST_NAME).exists()


def test_an_unknown_runner_is_told():
    pytest.importorskip("apache_beam")
    with pytest.raises(InputError, match="Beam cannot use"):
        cluster.BeamWorkers({"runner": "Nonesuch"})({}, [])
