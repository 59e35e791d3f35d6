"""Keeps standard error to our own progress, warnings and errors."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

from tfrecords_tools.errors import InputError

OUR_LOGGERS = ("keras_vscap", "tfrecords_tools")
STANDARD_ERROR = 2


@contextmanager
def tidy_console() -> Iterator[None]:
    """Native libraries write to the descriptor whatever their log level, so Python gets a copy of its own."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    with (
        os.fdopen(os.dup(STANDARD_ERROR), "w", 1, encoding="utf-8", errors="backslashreplace") as ours,
        _native_messages_hidden(ours.fileno()),
        redirect_stderr(ours),
        warnings.catch_warnings(action="ignore"),
    ):
        handler = logging.StreamHandler(ours)
        handler.addFilter(lambda record: record.name.startswith(OUR_LOGGERS))
        logging.root.addHandler(handler)
        for name in OUR_LOGGERS:
            logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger("tensorflow").disabled = True
        try:
            yield
        finally:
            logging.root.removeHandler(handler)


@contextmanager
def _native_messages_hidden(console: int) -> Iterator[None]:
    _discard(STANDARD_ERROR)
    try:
        yield
    finally:
        os.dup2(console, STANDARD_ERROR)


def _discard(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, descriptor)
    os.close(nowhere)


def stop_printing() -> None:
    """For when the reader of standard output has gone. Later writes, and the flush at exit, then succeed."""
    _discard(sys.stdout.fileno())


def describe_failure(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return "Out of memory. Close other programs, or use a smaller batch_size, beam or model."
    if type(error).__name__ == "DataLossError":
        return "A shard of the data set is damaged. Run `vscap prepare` again to repair it."
    lines = str(error).strip().splitlines() or [""]
    summary = lines[-1].strip() if lines[0].endswith(":") else lines[0]  # TensorFlow puts a trace in between
    return f"{type(error).__name__}: {summary}\nSet VSCAP_DEBUG=1 to see the traceback."
