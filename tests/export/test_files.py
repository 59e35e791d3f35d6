"""TFLite and ONNX, called as an app would call them."""

import json
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from types import SimpleNamespace

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_vscap
from keras_vscap import CRUR, VSCRUR
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.confidence import Calibration
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.export import exporting, parity
from keras_vscap.export.onnx import write_onnx
from keras_vscap.export.parity import Parity
from keras_vscap.export.plan import Plan, traced
from keras_vscap.export.probes import probe_photos
from keras_vscap.training.calibration import with_domain
from keras_vscap.vision.lite import to_tflite
from tests.toys import toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo


def run_tflite(path, image):
    interpreter = Interpreter(str(path))
    assert not [op for op in interpreter._get_ops_details() if op["op_name"].startswith("Flex")]
    named = interpreter.get_signature_runner("serving_default")(image=image)
    assert [output["dtype"] for output in interpreter.get_output_details()] == [
        np.uint8,
        np.float32,
        np.float32,
        np.uint8,
    ]
    return named["text"], named["confidence"]


def run_onnx(path, image):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, {"image": image})[:2]


@pytest.mark.parametrize(
    ("format", "quantize"),
    [("tflite", None), ("tflite", "float16"), ("tflite", "int8"), ("onnx", None), ("onnx", "int8")],
)
def test_one_call_turns_pixels_into_the_models_caption(model, photos, data, tmp_path, format, quantize):
    path = tmp_path / f"model.{format}"
    model.export(path, format, quantize=quantize, check=photos[:4])
    expected = model.caption(photos)
    text, confidence = {"tflite": run_tflite, "onnx": run_onnx}[format](path, load_photo(photos[0], 224)[None])
    assert text.dtype == np.uint8 and bytes(text[text > 0]).decode() == expected[0]
    assert confidence.dtype == np.float32 and confidence.shape == (1,)
    ((ours,),), ((theirs,),) = model.candidates(photos[:1]), keras_vscap.load_model(path).candidates(photos[:1])
    assert theirs.confidence == confidence[0] == pytest.approx(ours.confidence, abs=0.1 if quantize else 0.01)
    assert sorted(keras_vscap.evaluate(path, data, meteor=False).results.values()) == sorted(expected)
    assert keras_vscap.inspect(path)["weights"] == (quantize or "float32")
    assert str(tmp_path.parent) not in json.dumps(keras_vscap.inspect(path))

    if quantize == "int8":
        command = (
            "import sys; from keras_vscap.cli import main; main(sys.argv[1:]); assert 'tensorflow' not in sys.modules"
        )
        done = subprocess.run(
            [sys.executable, "-c", command, "caption", photos[0], "--model", path], capture_output=True, text=True
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, f"{photos[0]}\t{expected[0]}\n", "")
        with pytest.raises(InputError, match="exported with beam=3"):
            keras_vscap.load_model(path).caption(photos, beam=5)
        path.write_bytes(path.read_bytes()[:5000])
        with pytest.raises(InputError, match="damaged"):
            keras_vscap.load_model(path)


@pytest.mark.parametrize("format", ["savedmodel", "tflite", "onnx"])
@pytest.mark.parametrize(
    ("family", "settings"), [(VSCRUR, {}), (CRUR, {"feedback": "tags", "decoder": "deep", "unit": "gru"})]
)
def test_decoders_export_with_their_style_and_options(tmp_path, format, family, settings):
    toy = toy_schema()
    encoder = replace(toy.encoder, backbone="toy", regions={"kind": "grid", "side": 2})
    model = toy_model(
        family, Schema(encoder, toy.vocabulary, ("long", "short"), ("END", "NOUN"), (0, 1) * 5), **settings
    )
    sets = np.random.default_rng(0).normal([[[0]], [[3]]], 0.15, (2, 40, encoder.feature_size)).astype(np.float32)
    model.calibration = reduce(with_domain, sets, Calibration(slope=4.0, bias=1.0))
    options = {"style": "short", "no_repeat_ngram": 2, "min_length": 3, "length_penalty": 0.7}
    model.export(tmp_path / "decoder", format, decoder_only=True, **options)
    batch = toy_batch(model.schema, images=12)
    expected = [found[0] for found in model.decode(batch, DecodingOptions(**options))]
    exported = keras_vscap.load_model(tmp_path / "decoder")
    assert exported.caption_features(batch["regions"].numpy(), batch["mask"].numpy()) == [one.text for one in expected]

    regions, mask = (np.pad(batch["regions"], [(0, 0), (0, 1), (0, 0)]), np.pad(batch["mask"], [(0, 0), (0, 1)]))
    confidences = [exported.run(regions=regions[[row]], mask=mask[[row]]).confidence for row in range(12)]
    assert confidences == pytest.approx([one.confidence for one in expected], abs=1e-4)
    assert np.ptp(confidences) > 0.2


@pytest.mark.parametrize(
    ("format", "fault", "cause"),
    [
        ("savedmodel", {"text": "Snow on a on"}, "disagrees"),
        ("tflite", {"text": "Snow on a on"}, "disagrees"),
        ("tflite", {"confidence": -0.2}, "confidence is"),
    ],
)
def test_an_export_that_disagrees_leaves_nothing_behind(model, photos, tmp_path, monkeypatch, format, fault, cause):
    class Wrong(exporting.RUNTIMES[format]):
        def __init__(self, path):
            assert path.exists()

        def candidates(self, photos):
            return ([best._replace(**fault)] for (best,) in model.candidates(photos))

    monkeypatch.setitem(exporting.WRITERS, format, lambda plan, path: path.write_text("half a model"))
    monkeypatch.setitem(exporting.RUNTIMES, format, Wrong)
    with pytest.raises(InputError, match=cause):
        model.export(tmp_path / "out", format, quantize="int8" if format == "tflite" else None, check=photos[:2])
    assert not list(tmp_path.iterdir())


def test_an_int8_export_with_no_caption_of_the_models_is_refused_though_each_is_likely(model):
    class SecondBest:
        def candidates(self, photos):
            return (found[1:] for found in model.candidates(photos, n_best=2))

    assert len(probe_photos()) == 9
    with pytest.raises(InputError, match="disagrees with the model on 9 of 9"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(parity, "MOST_LOSS", np.inf)
        parity.check_parity(Plan(model, model.image_encoder(), {}, "int8"), SecondBest(), probe_photos())


def test_what_cannot_be_exported_is_told_before_the_work(model, tmp_path):
    (tmp_path / "mine.onnx").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        model.export(tmp_path / "mine.onnx", "onnx")
    with pytest.raises(InputError, match="holds other files"):
        model.export(tmp_path, "savedmodel")
    with pytest.raises(InputError, match="no float16 onnx"):
        model.export(tmp_path / "new.onnx", "onnx", quantize="float16")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_temporary_file_that_cannot_be_written_is_named():
    weights = keras.Variable(np.ones(10**6, np.float32))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    function = traced(lambda x: x * weights.value, tf.TensorSpec([]))
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 10**6, limits[1]))
    try:
        with pytest.raises(InputError, match="set TMPDIR"):
            to_tflite(function, [weights], "float32")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_row_of_factors_before_a_sum_survives_in_onnx(tmp_path):
    """tf2onnx takes such a row for Gemm's one factor."""
    kernel, row, inputs = (np.random.default_rng(0).normal(size=(n, 4)).astype(np.float32) for n in (4, 1, 2))
    function = traced(
        lambda x: {"y": x @ kernel * row + x, "z": tf.matmul(x, kernel, transpose_b=True) + row * tf.tanh(x)},
        tf.TensorSpec([2, 4], name="x"),
    )
    write_onnx(SimpleNamespace(single_call=lambda: function, weights="float32", description={}), tmp_path / "a.onnx")
    y, z = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(["y", "z"], {"x": inputs})
    np.testing.assert_allclose(y, inputs @ kernel * row + inputs, atol=1e-5)
    np.testing.assert_allclose(z, inputs @ kernel.T + row * np.tanh(inputs), atol=1e-5)


@pytest.fixture
def quick_export(served, monkeypatch):
    """Spares the conversion, for tests of where an export goes. Each one holds the name of its thread."""

    def write(plan, path):
        path.write_text(threading.current_thread().name)

    monkeypatch.setitem(exporting.WRITERS, "tflite", write)
    monkeypatch.setitem(exporting.WRITERS, "savedmodel", lambda plan, path: shutil.copytree(served / "1", path))
    monkeypatch.setattr(exporting, "check_parity", lambda *_: Parity(1, 1, 0))
    monkeypatch.setattr(exporting.RUNTIMES["tflite"], "__init__", lambda *_: None)


def test_keras_names_the_formats_too(model, quick_export, tmp_path, capsys):
    assert model.export(tmp_path / "served", format="tf_saved_model", verbose=False).path == tmp_path / "served/1"
    assert capsys.readouterr().out == ""
    model.export(tmp_path / "a.tflite", "litert", True)
    assert capsys.readouterr().out.startswith(f"{tmp_path / 'a.tflite'}: 0.0 MB")


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_exports_to_one_path(model, quick_export, tmp_path, monkeypatch, overwrite):
    both_have_drafts, move = threading.Barrier(2, timeout=60), shutil.move
    first_is_done = threading.Event()

    def move_together(made, draft):
        move(made, draft)
        if both_have_drafts.wait():
            first_is_done.wait(60)

    def export(_):
        try:
            model.export(tmp_path / "a.tflite", "tflite", overwrite=overwrite)
            return threading.current_thread().name
        except InputError as error:
            assert "--overwrite" in str(error)
        finally:
            first_is_done.set()

    monkeypatch.setattr(shutil, "move", move_together)
    with ThreadPoolExecutor(2) as pool:
        writers = list(filter(None, pool.map(export, range(2))))
    (kept,) = tmp_path.iterdir()
    assert len(writers) == 1 + overwrite and kept.read_text() in writers


def test_an_export_replaces_nothing_that_it_reads(run, photos, backbone, quick_export, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    model = keras_vscap.load_model(run)
    for path in (run / "model.keras", run / "history.json", photos[0], f"{backbone}/model.safetensors"):
        with pytest.raises(InputError, match="replace an input"):
            model.export(path, "tflite", check=photos[:1], overwrite=True)
    (run / "model.tflite").write_text("an older export")
    assert model.export(run / "model.tflite", "tflite", overwrite=True).path.read_text() != "an older export"
