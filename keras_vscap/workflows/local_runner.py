"""Mends two faults of Beam's local runner: it listens on every address, and waits for ever for a dead worker."""

import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

from keras_vscap.utils.extras import import_extra
from tfrecords_tools.errors import InputError

# Beam's own default, DirectRunner, downloads a program and runs it.
LOCAL_OPTIONS = {
    "runner": "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    "direct_running_mode": "multi_processing",
}
WORKER_THREAD = "run_worker"  # Beam has one for each process, which raises if that fails
LEAVING_SECONDS = 10


def run_locally(job: Callable[[], object]) -> None:
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            job()
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    def notice(failure: Any) -> None:
        if failure.thread.name == WORKER_THREAD:
            outcomes.put(InputError(f"{failure.exc_value}. If memory ran out, run it again with fewer --workers."))

    with mock.patch.object(threading, "excepthook", notice), on_loopback(), _ending_workers():
        threading.Thread(target=work, daemon=True).start()
        if error := outcomes.get():
            raise error


@contextmanager
def _ending_workers() -> Iterator[None]:
    """Starts Beam's workers without its shell between, so that those left when the block ends can be ended."""
    service = import_extra("apache_beam.runners.portability.local_job_service", "beam")
    workers: list[subprocess.Popen] = []

    def start(command: str, *, shell: bool, env: dict[str, str]) -> subprocess.Popen:
        workers.append(worker := subprocess.Popen([sys.executable, "-m", command.split()[-1]], env=env))
        return worker

    with mock.patch.object(service, "subprocess", SimpleNamespace(Popen=start)):
        try:
            yield
        finally:
            for worker in workers:
                worker.kill()
            for thread in threading.enumerate():
                if thread.name == WORKER_THREAD:
                    thread.join(LEAVING_SECONDS)


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keeps new gRPC servers, which ask for no password, off the network. They stop when the block ends."""
    grpc = import_extra("grpc", "beam")
    make_server, servers = grpc.server, []

    def private_server(*arguments: Any, **options: Any) -> Any:
        servers.append(server := make_server(*arguments, **options))
        listen = server.add_insecure_port
        server.add_insecure_port = lambda address: listen(address.replace("[::]", "localhost"))
        return server

    # Workers inherit the variable, without which gRPC would look for localhost through any proxy.
    with mock.patch.object(grpc, "server", private_server), mock.patch.dict("os.environ", no_grpc_proxy="localhost"):
        try:
            yield
        finally:
            for server in servers:
                server.stop(0)
