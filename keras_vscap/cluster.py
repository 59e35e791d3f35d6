"""Spreads a data set's shards over an Apache Beam runner."""

import logging
import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from unittest import mock

from keras_vscap.extras import import_extra
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from tfrecords_tools.shards import ShardPlan, ShardStore

logger = logging.getLogger(__name__)

# Beam's own default, DirectRunner, downloads a program and runs it.
LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
LOCAL_OPTIONS = {"runner": LOCAL_RUNNER, "direct_running_mode": "multi_processing"}

_loading = threading.Lock()


class BeamWorkers:
    """`options` are Beam's pipeline options. Without a `runner`, the workers are processes on this machine."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._beam = import_extra("apache_beam", "beam")
        self._is_local = str(options.get("runner", "direct")).lower() in ("direct", "directrunner")
        chosen = {**options, **LOCAL_OPTIONS} if self._is_local else options
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in chosen.items()]
        self._options = self._beam.options.pipeline_options.PipelineOptions(flags)

    def __call__(self, stores: Mapping[str, "ShardStore"], parts: Sequence["ShardPlan"]) -> None:
        logger.info("Writing %d shards with Beam.", len(parts))
        # As bytes, since Beam copies its arguments, and each copy of a store would load an encoder.
        packed = pickle.dumps(stores)
        with _on_loopback() if self._is_local else nullcontext(), self._pipeline() as pipeline:
            _ = pipeline | self._beam.Create(parts) | "Write shards" >> self._beam.Map(_write_shard, packed)

    def _pipeline(self) -> Any:
        try:
            return self._beam.Pipeline(options=self._options)
        except (ValueError, ImportError) as error:
            raise InputError(f"Beam cannot use these pipeline options: {' '.join(str(error).split())}") from error


def _write_shard(part: "ShardPlan", packed: bytes) -> None:
    with _loading:  # a worker can have many threads, and they share one encoder
        stores = _unpack(packed)
    split, entries = part
    stores[split].ensure(split, entries, advance=lambda _: None)


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Mapping[str, "ShardStore"]:
    return pickle.loads(packed)  # made by this job, never read from a file


@contextmanager
def _on_loopback() -> Iterator[None]:
    """The local runner's servers ask for no password, and have no option to keep them off the network."""
    grpc = import_extra("grpc", "beam")
    make_server = grpc.server

    def private_server(*arguments: Any, **options: Any) -> Any:
        server = make_server(*arguments, **options)
        listen = server.add_insecure_port
        server.add_insecure_port = lambda address: listen(address.replace("[::]", "localhost"))
        return server

    # Workers inherit the variable, without which gRPC would look for localhost through any proxy.
    with mock.patch.object(grpc, "server", private_server), mock.patch.dict("os.environ", no_grpc_proxy="localhost"):
        yield
