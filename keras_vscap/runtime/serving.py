"""Clients for a model behind TF Serving."""

import base64
import http.client
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.runtime.saved_model import BatchFailed, Inputs, Outputs, served_candidates
from keras_vscap.utils.settings import check_names
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import Photo

if TYPE_CHECKING:
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
# The HTTP and gRPC statuses that one photo of a batch can cause.
PHOTO_STATUSES = {400, 413, 500, "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "INTERNAL", "UNKNOWN"}
TIME_OUT_STATUSES = {408, 504, "DEADLINE_EXCEEDED"}
BUSY_STATUSES = {429, 503}
# Over gRPC, only these words tell a full or slow queue from an absent server, or from a photo that is too large.
BATCHING_QUEUE = re.compile("batching queue|batch scheduling queue")


class ServingClient(PhotoCaptioner):
    """Captions photos on a server. They go to `address` and nowhere else: no proxy, and no redirect.

    Args:
        address: Where the server listens.
        model: The model's name there.
        timeout: Seconds to wait for each batch of eight photos.
    """

    def __init__(self, address: str, model: str = "captioner", timeout: float = 60) -> None:
        self.address, self.model, self.timeout = address, model, timeout

    def predict(self, signature: str, inputs: Inputs) -> Outputs:
        raise NotImplementedError

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        check_names(options, ["style"])
        return served_candidates(self.predict, photos, options.get("style"))

    def _refusal(self, status: int | str, details: str) -> InputError:
        if status in TIME_OUT_STATUSES:
            return InputError(
                f"The request to {self.address} timed out. Raise `timeout` ({self.timeout} s), or the server's own."
            )
        answer = f"{self.address} answered {status}: {' '.join(details.split())[:300]}"
        if status in BUSY_STATUSES or BATCHING_QUEUE.search(details):
            return InputError(f"The server is too busy. Try again later, or send less at once.\n{answer}")
        if status == "UNAVAILABLE":
            return self._unreachable(details)
        return BatchFailed(answer) if status in PHOTO_STATUSES else InputError(answer)

    def _unreachable(self, cause: object) -> InputError:
        return InputError(f"Cannot reach {self.address} ({cause}). Is TF Serving running?")


class RestClient(ServingClient):
    """A client of TF Serving's REST API. It needs no TensorFlow.

    Example:
        ```python
        RestClient("http://localhost:8501").caption(["dog.jpg"])
        ```
    """

    def predict(self, signature: str, inputs: Inputs) -> Outputs:
        columns = {name: [{"b64": base64.b64encode(item).decode()} for item in items] for name, items in inputs.items()}
        try:
            status, reply = self._post(json.dumps({"signature_name": signature, "inputs": columns}).encode())
            if status == http.client.OK:
                return {name: _as_array(values) for name, values in json.loads(reply)["outputs"].items()}
        except TimeoutError as error:
            raise self._refusal(http.client.REQUEST_TIMEOUT, "") from error
        except (ConnectionResetError, BrokenPipeError, http.client.IncompleteRead) as error:
            raise InputError(f"{self.address} broke off before it had answered. See the server's log.") from error
        except OSError as error:
            raise self._unreachable(error) from error
        except (http.client.HTTPException, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.address} is not TF Serving's REST API. Give an address such as http://localhost:8501."
            ) from error
        raise self._refusal(status, reply.decode(errors="replace"))

    def _post(self, body: bytes) -> tuple[int, bytes]:
        url = urlsplit(f"{self.address.rstrip('/')}/v1/models/{quote(self.model)}:predict")
        with closing(CONNECTIONS[url.scheme](url.netloc, timeout=self.timeout)) as connection:
            connection.request("POST", url.path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()


def _as_array(values: list[object]) -> np.ndarray:
    """With text as bytes, as TensorFlow gives it."""
    array = np.array(values)
    return np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array


class GrpcClient(ServingClient):
    """A client of TF Serving's gRPC API, without TLS.

    Example:
        ```python
        GrpcClient("localhost:8500").caption(["dog.jpg"])
        ```
    """

    def predict(self, signature: str, inputs: Inputs) -> Outputs:
        import grpc
        import tensorflow as tf
        from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

        request = predict_request(self.model, signature, inputs)
        try:
            with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
                reply = PredictionServiceStub(channel).Predict(request, self.timeout)
        except grpc.RpcError as error:
            raise self._refusal(error.code().name, error.details() or "") from error
        return {name: tf.make_ndarray(values) for name, values in reply.outputs.items()}


def predict_request(model: str, signature: str, inputs: Inputs) -> "PredictRequest":
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    tensors = {name: tf.make_tensor_proto(tf.constant(values).numpy()) for name, values in inputs.items()}
    return PredictRequest(model_spec={"name": model, "signature_name": signature}, inputs=tensors)
