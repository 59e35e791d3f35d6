import base64
import http.server
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import keras_vscap
from keras_vscap.export import exporting
from keras_vscap.runtime.saved_model import BatchFailed
from keras_vscap.runtime.serving import GrpcClient, RestClient
from keras_vscap.text import END
from tests.toys import toy_model, toy_schema
from tfrecords_tools.errors import InputError

SERVING = Path(__file__).parents[2] / "saved_models/serving"


@pytest.fixture(scope="module")
def loaded(served):
    return keras_vscap.load_model(served)


def test_the_default_signature_at_any_batch_size(model, served, photos):
    saved = tf.saved_model.load(str(served / "1"))
    serve = saved.signatures["serving_default"]
    outputs = serve(image_bytes=tf.constant([b"no photo", *(photo.read_bytes() for photo in photos)]))
    expected = [found[0] for found in model.candidates(photos)]
    assert [text.decode() for text in outputs["caption"].numpy()] == ["", *(found.text for found in expected)]
    np.testing.assert_allclose(outputs["score"][1:], [found.score for found in expected], atol=0.02)
    np.testing.assert_allclose(outputs["confidence"], [0, *(found.confidence for found in expected)], atol=0.01)
    assert [bool(error) for error in outputs["error"].numpy()] == [True] + [False] * len(photos)


def test_n_best_and_explain(model, loaded, photos):
    inputs = {"image_bytes": [photos[0].read_bytes()]}
    expected = [found.text.encode() for found in next(model.candidates(photos[:1], n_best=3))]
    assert list(loaded.predict("n_best", inputs)["captions"][0]) == expected

    explained = {name: values[0] for name, values in loaded.predict("explain", inputs).items()}
    assert b" ".join(filter(None, explained["words"])).lower() == explained["caption"].lower() == expected[0].lower()
    sides = explained["boxes"][:, 2:] - explained["boxes"][:, :2]
    np.testing.assert_array_equal(
        sides, 0.5 * np.stack([explained["words"] != b""] * 2, axis=1)
    )  # cells of a 2 × 2 grid
    assert b"snow" in explained["attributes"][:2]


def test_each_photo_of_a_batch_gets_the_rules_of_its_own_style(model, photos, tmp_path):
    schema = replace(
        model.schema, styles=("compound", "simple"), vocabulary=toy_schema(30, 28).vocabulary, attributes=()
    )
    styled = toy_model(schema=schema, styles=True)
    styled.to_words.bias.assign_add(8 * tf.one_hot(END, len(schema.vocabulary)))  # left alone, it ends early
    styled.export(tmp_path, "savedmodel", style="compound", check=photos[:1])
    styles = ["simple", "compound", "", "compound"]
    inputs = {
        "image_bytes": [photo.read_bytes() for photo in photos[:4]],
        "style": [style.encode() for style in styles],
    }
    found = [text.decode() for text in keras_vscap.load_model(tmp_path).predict("styled", inputs)["caption"]]
    assert found == [
        styled.caption([photo], style=style or None)[0] for photo, style in zip(photos, styles, strict=False)
    ]
    assert [len(set(caption.lower().split())) >= 14 for caption in found] == [False, True, False, True]


def test_warm_up_requests_run(served, loaded):
    records = tf.data.TFRecordDataset(str(served / "1/assets.extra/tf_serving_warmup_requests"))
    requests = [prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
    assert [request.model_spec.signature_name for request in requests] == ["serving_default", "n_best", "explain"]
    assert all(list(answer(loaded, request).outputs["error"].string_val) == [b""] for request in requests)


def test_each_export_adds_the_next_version(model, served, tmp_path, monkeypatch):
    shutil.copytree(served / "1", tmp_path / "9")
    monkeypatch.setitem(exporting.WRITERS, "savedmodel", lambda plan, path: shutil.copytree(served / "1", path))
    assert model.export(tmp_path, "savedmodel").path == tmp_path / "10"


def test_a_graph_that_touches_files_is_not_run(served, tmp_path):
    module = tf.Module()
    module.write = tf.function(lambda: [tf.io.write_file(str(tmp_path / "written"), "text"), 0][1], input_signature=[])
    tf.saved_model.save(module, str(tmp_path / "1"))
    shutil.copytree(served / "1/assets.extra", tmp_path / "1/assets.extra")
    with pytest.raises(InputError, match="WriteFile"):
        keras_vscap.load_model(tmp_path)


def answer(loaded, request):
    inputs = {name: tf.make_ndarray(values) for name, values in request.inputs.items()}
    outputs = loaded.predict(request.model_spec.signature_name, inputs)
    return PredictResponse(outputs={name: tf.make_tensor_proto(values) for name, values in outputs.items()})


def check_client(client, model, photos):
    found = list(client.candidates([photos[0], b"\xff\xd8\xff cut", Image.open(photos[1])]))
    assert [found[0][0].text, found[2][0].text] == model.caption(photos[:2])
    assert "cut off" in str(found[1])

    with tempfile.TemporaryDirectory() as folder:
        whole, damaged = photos[0].read_bytes(), Path(folder, "damaged.png")
        damaged.write_bytes(whole[:60] + bytes(20) + whole[80:])  # only decoding shows this, and it fails the batch
        found = list(client.candidates([photos[0], damaged, photos[1], Path(folder, "absent.jpg")]))
        assert [found[0][0].text, found[2][0].text] == model.caption(photos[:2])
        assert "damaged.png: It may be damaged" in str(found[1]) and "absent.jpg" in str(found[3])
        assert [type(one) for one in client.candidates([damaged, photos[0]])] == [InputError, list]


def test_a_bad_photo_stops_no_other(model, loaded, photos):
    check_client(loaded, model, photos)


def test_the_command_names_a_damaged_jpeg(vscap, served, shared):
    status, out, err = vscap("caption", shared / "samples/misread/damaged-jpeg", "--model", served)
    assert status == 1 and "a_good.jpg\t" in out and "d_damaged.jpg: The JPEG" in err


def test_decoder_only_requests_all_have_one_shape(model, tmp_path):
    """TF Serving batches only requests that agree in all but their first dimension."""
    model.export(tmp_path, "savedmodel", decoder_only=True, beam=1)
    (graph,) = SavedModel.FromString((tmp_path / "1/saved_model.pb").read_bytes()).meta_graphs
    inputs = graph.signature_def["serving_default"].inputs
    shapes = {name: [side.size for side in inputs[name].tensor_shape.dim] for name in inputs}
    assert shapes == {"regions": [-1, 5, model.schema.feature_size], "mask": [-1, 5]}


def test_the_grpc_client_against_a_mock(model, loaded, photos):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            if request.model_spec.name != "captioner":
                context.abort(grpc.StatusCode.NOT_FOUND, "no such model")
            try:
                return answer(loaded, request)
            except BatchFailed:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Invalid PNG data\n[[node DecodePng]]")

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        check_client(GrpcClient(address), model, photos)
        with pytest.raises(InputError, match="NOT_FOUND"):
            GrpcClient(address, "other").caption(photos)
    finally:
        server.stop(0)


def test_the_rest_client_against_a_mock(model, loaded, photos):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            inputs = {name: [base64.b64decode(item["b64"]) for item in items] for name, items in body["inputs"].items()}
            try:
                outputs = loaded.predict(body["signature_name"], inputs)
                status, reply = 200, {"outputs": {name: values.tolist() for name, values in outputs.items()}}
            except BatchFailed:
                status, reply = 400, {"error": "Invalid PNG data\n[[node DecodePng]]"}
            self.send_response(status if self.path == "/v1/models/captioner:predict" else 404)
            self.end_headers()
            self.wfile.write(json.dumps(reply, default=bytes.decode).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        check_client(RestClient(address), model, photos)
        with pytest.raises(InputError, match="404"):
            RestClient(address, "other").caption(photos)
        server.shutdown()


def test_the_serving_configuration_parses():
    (config,) = text_format.Parse((SERVING / "models.config").read_text(), ModelServerConfig()).model_config_list.config
    assert config.name == RestClient("").model


@pytest.mark.skipif("LIBTENSORFLOW" not in os.environ, reason="set LIBTENSORFLOW to the C library's prefix")
def test_the_c_loader_runs_it_with_no_python(model, served, photos, tmp_path):
    prefix = os.environ["LIBTENSORFLOW"]
    flags = [
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        f"-Wl,-rpath,{prefix}/lib",
        "-ltensorflow",
        "-ltensorflow_framework",
    ]
    subprocess.run(["cc", Path(__file__).with_name("serve.c"), "-o", tmp_path / "serve", *flags], check=True)
    signature = (
        SavedModel.FromString((served / "1/saved_model.pb").read_bytes())
        .meta_graphs[0]
        .signature_def["serving_default"]
    )
    tensors = [signature.inputs["image_bytes"].name.split(":")[0], *signature.outputs["caption"].name.split(":")]
    Image.open(photos[0]).save(tmp_path / "photo.jpg", quality=95)
    Image.open(photos[1]).save(tmp_path / "photo.gif")
    good = [*photos, tmp_path / "photo.jpg", tmp_path / "photo.gif"]
    command = [tmp_path / "serve", served / "1", *tensors, *good, __file__]
    assert subprocess.check_output(command, text=True).split("\n")[:-1] == [*model.caption(good), ""]


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs tensorflow_model_server")
def test_a_real_model_server(model, served, photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = {
        "port": 0,
        "grpc_socket_path": tmp_path / "grpc",
        "rest_api_port": port,
        "model_name": "captioner",
        "model_base_path": served,
        "enable_batching": "true",
        "batching_parameters_file": SERVING / "batching.config",
    }
    with subprocess.Popen(
        ["tensorflow_model_server", *(f"--{name}={value}" for name, value in flags.items())]
    ) as server:
        try:
            rest = RestClient(f"http://127.0.0.1:{port}")
            for _ in range(120):
                with suppress(InputError):
                    rest.caption(photos[:1])
                    break
                time.sleep(1)
            check_client(rest, model, photos)
            check_client(GrpcClient(f"unix:{tmp_path / 'grpc'}"), model, photos)
        finally:
            server.kill()
