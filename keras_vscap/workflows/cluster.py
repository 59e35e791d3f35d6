"""Spreads a data set's shards over processes on this machine, or over an Apache Beam runner."""

import logging
import multiprocessing
import os
import pickle
import re
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from tqdm import tqdm

from keras_vscap.utils.extras import import_extra
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from tfrecords_tools.shards import ShardPlan, ShardStore

logger = logging.getLogger(__name__)

# Beam's default runner, under any of its names, downloads a program and runs it. This one stays in the process.
DIRECT_RUNNER = re.compile(r"(.*\.)?(switching|test)?direct(runner)?", re.IGNORECASE)
IN_PROCESS_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"

_loading = threading.Lock()


class ProcessWorkers:
    def __init__(self, count: int) -> None:
        if count < 1:
            raise InputError(f"--workers must be at least 1, not {count}.")
        self._count = count

    def __call__(self, store: "ShardStore", parts: Sequence["ShardPlan"]) -> None:
        logger.info("Writing %d shards in %d processes.", len(parts), min(self._count, len(parts)))
        packed = pickle.dumps(store)
        context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork
        lifeline, our_end = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self._count, context, initializer=_start_worker, initargs=(lifeline,))
        try:
            with lifeline, our_end:
                jobs = [pool.submit(_write_shard, part, packed) for part in parts]
                for job in tqdm(as_completed(jobs), total=len(jobs), unit=" shards", desc="Encoding", disable=None):
                    job.result()
        except BrokenExecutor as error:
            raise InputError(
                "A worker died. If memory ran out, run it again with fewer --workers; finished shards are kept. "
                'A Python script must call this under `if __name__ == "__main__":`.'
            ) from error
        finally:
            pool.shutdown()


def _start_worker(lifeline: Connection) -> None:
    """The worker leaves as soon as the other end closes, as it does even if the command is killed."""

    def leave() -> None:
        lifeline.poll(timeout=None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
    threading.Thread(target=leave, daemon=True).start()


class BeamWorkers:
    """`options` are Beam's pipeline options. Without a `runner`, the pipeline runs in this process."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._beam = import_extra("apache_beam", "beam")
        if options.get("direct_running_mode", "in_memory") != "in_memory":
            raise InputError("In that direct_running_mode, Beam listens on every network address. Use --workers.")
        chosen = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
        if DIRECT_RUNNER.fullmatch(str(options.get("runner") or "direct")):
            chosen["runner"] = IN_PROCESS_RUNNER
        if "dask" in str(options.get("runner")).lower():
            if not options.keys() & {"dask_client_address", "dask_scheduler_file"}:
                raise InputError(
                    "Name Dask's scheduler with dask_client_address. For this machine alone, use --workers."
                )
            if "dask_npartitions" not in options:
                chosen.setdefault("dask_partition_size", 1)  # by default, one worker would get the first 128 shards
        with _clear_option_errors():
            # Beam knows a runner's own options only once its module is imported, and would otherwise drop them.
            self._beam.runners.create_runner(chosen["runner"])
        kind = self._beam.options.pipeline_options.PipelineOptions
        # `from_dictionary` drops most False values, even where the default is True.
        parsed = kind.from_dictionary(chosen).get_all_options(drop_default=True, retain_unknown_options=True)
        self.options = kind([], **parsed | {name: False for name, value in chosen.items() if value is False})

    def __call__(self, store: "ShardStore", parts: Sequence["ShardPlan"]) -> None:
        logger.info("Writing %d shards with Beam.", len(parts))
        with _clear_option_errors():
            pipeline = self._beam.Pipeline(options=self.options)
        _ = pipeline | self._beam.Create(parts) | "Write shards" >> self._beam.Map(_write_shard, pickle.dumps(store))
        pipeline.run().wait_until_finish()


@contextmanager
def _clear_option_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, ImportError) as error:
        raise InputError(f"Beam cannot use these pipeline options: {' '.join(str(error).split())}") from error


def _write_shard(part: "ShardPlan", packed: bytes) -> None:
    """The store comes as bytes, since each copy of it would load an encoder."""
    with _loading:  # a worker can have many threads, and they share one encoder
        store = _unpack(packed)
    split, entries = part
    store.ensure(split, entries, advance=lambda _: None)


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> "ShardStore":
    return pickle.loads(packed)  # made by this job, never read from a file
