"""Keeps a remote folder to one writer. Such file systems have no locks, so each writer leaves a mark that expires."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfrecords_tools.errors import InputError

MARK_PREFIX = ".writer-"
RENEWAL, EXPIRY = 30, 120  # seconds


@contextmanager
def leased(folder: Path) -> Iterator[None]:
    """Each writer marks first and looks second, so of two that start together at least one sees the other."""
    token, finished = secrets.token_hex(8), threading.Event()
    marks: list[Path] = []

    def renew() -> None:
        # The time is in the name, so that one listing tells all, and no mark is ever half written.
        mark = folder / f"{MARK_PREFIX}{token}-{time.time_ns()}"
        mark.write_bytes(b"")
        marks.append(mark)
        if len(marks) > 2:  # The last but one stays, for a listing that began before the newest was there.
            marks.pop(0).unlink(missing_ok=True)

    def keep_renewing() -> None:
        while not finished.wait(RENEWAL):
            with suppress(OSError):  # the next turn tries again
                renew()

    renew()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        _refuse_others(folder, token)
        yield
    finally:
        finished.set()
        renewer.join()
        for mark in marks:
            mark.unlink(missing_ok=True)


def _refuse_others(folder: Path, token: str) -> None:
    for mark in folder.iterdir():
        if mark.name.startswith(MARK_PREFIX) and token not in mark.name:
            if time.time() - int(mark.name.rpartition("-")[2]) / 1e9 < EXPIRY:
                raise InputError(
                    f"Another command is writing to {folder}. Wait, or choose another --out.\n"
                    f"If it was killed, the folder is free again within {EXPIRY} seconds."
                )
            mark.unlink(missing_ok=True)
