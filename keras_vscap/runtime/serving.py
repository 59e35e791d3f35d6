"""Clients for a model behind TF Serving."""

import base64
import json
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from typing import Any

from keras_vscap.decoding.options import Candidate
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.runtime.saved_model import served_candidates
from keras_vscap.utils.settings import check_names
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import Photo


class ServingClient(PhotoCaptioner):
    """Photos go to `address` and nowhere else: proxies set in the environment are not used."""

    def __init__(self, address: str, model: str = "captioner", timeout: float = 60) -> None:
        self.address, self.model, self.timeout = address, model, timeout

    def predict(self, signature: str, inputs: dict[str, list[bytes]]) -> dict[str, Sequence[Any]]:
        raise NotImplementedError

    def candidates(self, photos: Sequence[Photo], **options: Any) -> Iterator[list[Candidate] | InputError]:
        check_names(options, ["style"])
        return served_candidates(self.predict, photos, options.get("style"))


class RestClient(ServingClient):
    """`RestClient("http://localhost:8501").caption(["dog.jpg"])`. It needs no TensorFlow."""

    def predict(self, signature: str, inputs: dict[str, list[bytes]]) -> dict[str, Sequence[Any]]:
        columns = {name: [{"b64": base64.b64encode(item).decode()} for item in items] for name, items in inputs.items()}
        body = json.dumps({"signature_name": signature, "inputs": columns}).encode()
        url = f"{self.address.rstrip('/')}/v1/models/{self.model}:predict"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request, timeout=self.timeout
            ) as reply:
                outputs = json.load(reply)["outputs"]
        except urllib.error.HTTPError as error:
            raise InputError(f"{url} answered {error.code}: {error.read(500).decode(errors='replace')}") from error
        except OSError as error:
            raise InputError(f"Cannot reach {url} ({error}). Is TF Serving running?") from error
        return {name: [v.encode() if isinstance(v, str) else v for v in values] for name, values in outputs.items()}


class GrpcClient(ServingClient):
    """`GrpcClient("localhost:8500").caption(["dog.jpg"])`."""

    def predict(self, signature: str, inputs: dict[str, list[bytes]]) -> dict[str, Sequence[Any]]:
        import grpc
        import tensorflow as tf
        from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

        try:
            with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
                reply = PredictionServiceStub(channel).Predict(
                    predict_request(self.model, signature, inputs), self.timeout
                )
        except grpc.RpcError as error:
            raise InputError(f"{self.address} answered {error.code().name}: {error.details()}") from error
        return {name: tf.make_ndarray(values) for name, values in reply.outputs.items()}


def predict_request(model: str, signature: str, inputs: dict[str, Any]) -> Any:
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    tensors = {name: tf.make_tensor_proto(tf.constant(values).numpy()) for name, values in inputs.items()}
    return PredictRequest(model_spec={"name": model, "signature_name": signature}, inputs=tensors)
