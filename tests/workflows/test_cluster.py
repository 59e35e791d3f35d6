import json
import os
import pickle
import socket
import threading

import numpy as np
import pytest

import keras_vscap
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.quantized import QuantizedEncoder
from keras_vscap.workflows import cluster, local_runner
from tfrecords_tools import writing
from tfrecords_tools.errors import InputError
from tfrecords_tools.shards import ShardStore


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_worker_processes_write_what_one_process_does(pictures, backbone, data, tmp_path, vscap, monkeypatch):
    pytest.importorskip("apache_beam")
    ensure = ShardStore.ensure

    def only_read(store, split, entries, advance):
        assert store.has(split, entries)
        return ensure(store, split, entries, advance)

    monkeypatch.setattr(ShardStore, "ensure", only_read)  # in this process alone
    command = ["prepare", pictures / "captions.csv", "--images", pictures / "photos", "--backbone", backbone]
    command += ["--grid", 2, "--out", tmp_path, "--workers", 2]
    assert vscap(*command)[::2] == (0, "Writing 3 shards with Beam.\n")
    assert contents(tmp_path) == {path: held for path, held in contents(data).items() if "labels" not in path.name}
    assert vscap(*command)[::2] == (0, "")


def test_the_int8_encoder_travels_as_its_description(data):
    encoder = QuantizedEncoder(
        ImageEncoder.from_description(
            EncoderDescription.from_config(json.loads((data / "manifest.json").read_text())["encoder"])
        )
    )
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    expected, packed = encoder(pixels)[0], pickle.dumps(encoder)
    copy = pickle.loads(packed)
    assert len(packed) < 2000 and copy.description == encoder.description
    np.testing.assert_array_equal(copy(pixels)[0].vectors, expected.vectors)


def test_the_local_runner_listens_on_loopback_only():
    grpc = pytest.importorskip("grpc")
    with local_runner.on_loopback():
        server = grpc.server(None)
        port = server.add_insecure_port("[::]:0")
        server.start()
        with pytest.raises(OSError):  # a server on all addresses would answer at this one of ours too
            socket.create_connection(("127.0.0.2", port), timeout=1)
        socket.create_connection(("127.0.0.1", port), timeout=1).close()


def test_a_dead_worker_is_an_error_and_the_others_leave():
    class Fatal(str):
        def __reduce__(self):
            return os._exit, (9,)

    pytest.importorskip("apache_beam")
    with pytest.raises(InputError, match="return code 9.*fewer --workers"):
        cluster.BeamWorkers({"direct_num_workers": 2})({"train": Fatal()}, [("train", [])])
    assert local_runner.WORKER_THREAD not in [thread.name for thread in threading.enumerate()]


def test_workers_that_write_elsewhere_are_told(pictures, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "BeamWorkers", lambda options: lambda stores, parts: None)
    with pytest.raises(InputError, match="that they all reach"):
        keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path, backbone=backbone, pipeline={})
    assert not (tmp_path / writing.MANIFEST_NAME).exists()


def test_an_unknown_runner_is_told():
    pytest.importorskip("apache_beam")
    with pytest.raises(InputError, match="Beam cannot use"):
        cluster.BeamWorkers({"runner": "Nonesuch"})({}, [])
