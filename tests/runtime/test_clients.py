"""What the serving clients say when the other end is not a healthy TF Serving."""

import http.server
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from tensorflow_serving.apis import prediction_service_pb2_grpc

from keras_vscap.runtime.serving import GrpcClient, RestClient
from tfrecords_tools.errors import InputError

PHOTOS = [b"GIF8"]
OK = b"HTTP/1.0 200 OK\r\n\r\n"
# TF Serving's own words.
FULL_QUEUE = "The batch scheduling queue to which this task was submitted is full"
SLOW_QUEUE = "Run() timeout exceeded while waiting in batching queue"
NO_SIGNATURE = 'Serving signature name: "styled" not found in signature def'


@contextmanager
def answering(reply):
    """A server that sends these bytes, or with None stays silent."""
    over = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if reply is None:
                over.wait(60)
            else:
                self.wfile.write(reply)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            over.set()
            server.shutdown()


@contextmanager
def answering_grpc(predict):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            predict(context)

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield address
    finally:
        server.stop(0)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "timed out"),
        (b"HTTP/1.0 504 Gateway Timeout\r\n\r\n", "timed out"),
        (b"", "broke off"),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{", "broke off"),
        (b"\0\0\x18\x04 the gRPC port", "not TF Serving's REST API"),
        (OK + b"<html>", "not TF Serving's REST API"),
        (OK + b"\xff\xfe\xfd", "not TF Serving's REST API"),
        (OK + b"[]", "not TF Serving's REST API"),
        (OK + b'{"outputs": [0.3]}', "not TF Serving's REST API"),
        (OK + b'{"outputs": {"classes": [3]}}', "not a keras-vscap export"),
        (OK + b'{"outputs": {"caption": [], "score": [], "error": []}}', "not a keras-vscap export"),
        (OK + b'{"outputs": {"caption": [1], "score": [null], "error": [""]}}', "not a keras-vscap export"),
        (b"HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n", "answered 302"),
        (b'HTTP/1.0 404 Not Found\r\n\r\n{\n"error": "Servable not found"\n}', "Servable not found"),
    ],
)
def test_a_wrong_rest_answer_is_one_line(reply, cause):
    with answering(reply) as address, pytest.raises(InputError, match=cause) as raised:
        RestClient(address, timeout=0.2 if reply is None else 60).caption(PHOTOS)
    assert "\n" not in str(raised.value) and "running?" not in str(raised.value)


def test_any_script_comes_back():
    with answering(OK + '{"outputs": {"caption": ["狗"], "score": [-1], "error": [""]}}'.encode()) as address:
        assert RestClient(address).caption(PHOTOS) == ["狗"]


def test_a_port_where_nothing_listens():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        for client in (RestClient(f"http://{address}"), GrpcClient(address)):
            with pytest.raises(InputError, match="Is TF Serving running"):
                client.caption(PHOTOS)
        with pytest.raises(InputError, match="such as http://"):
            RestClient(address).caption(PHOTOS)


def test_a_slow_grpc_server():
    over = threading.Event()
    try:
        with answering_grpc(lambda _: over.wait(60)) as address, pytest.raises(InputError, match="timed out"):
            GrpcClient(address, timeout=0.2).caption(PHOTOS)
    finally:
        over.set()


@pytest.mark.parametrize(
    ("status", "code", "details", "style", "cause"),
    [
        (400, "FAILED_PRECONDITION", NO_SIGNATURE, "simple", '"styled" not found'),
        (400, "INVALID_ARGUMENT", NO_SIGNATURE, "simple", "export that has styles"),
        (400, "INVALID_ARGUMENT", "input size does not match signature", None, "export that takes photos"),
        (429, "RESOURCE_EXHAUSTED", SLOW_QUEUE, None, "too busy"),
        (503, "UNAVAILABLE", FULL_QUEUE, None, "too busy"),
    ],
)
def test_a_fault_of_the_server_is_not_blamed_on_a_photo(status, code, details, style, cause):
    with (
        answering(f"HTTP/1.0 {status} No\r\n\r\n{details}".encode()) as rest_address,
        answering_grpc(lambda context: context.abort(grpc.StatusCode[code], details)) as grpc_address,
    ):
        for client in (RestClient(rest_address), GrpcClient(grpc_address)):
            with pytest.raises(InputError, match=cause) as raised:
                next(client.candidates(PHOTOS * 2, style=style))
            message = str(raised.value)
            assert details in message and "damaged" not in message and "running?" not in message
