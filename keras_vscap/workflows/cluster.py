"""Spreads a data set's shards over an Apache Beam runner."""

import logging
import pickle
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from keras_vscap.utils.extras import import_extra
from keras_vscap.workflows.local_runner import LOCAL_OPTIONS, run_locally
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from tfrecords_tools.shards import ShardPlan, ShardStore

logger = logging.getLogger(__name__)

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
        pipeline = self._pipeline()
        _ = pipeline | self._beam.Create(parts) | "Write shards" >> self._beam.Map(_write_shard, packed)
        if self._is_local:
            run_locally(pipeline.run)
        else:
            pipeline.run().wait_until_finish()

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
