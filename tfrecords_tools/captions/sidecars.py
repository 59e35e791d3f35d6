"""Reads a folder of photos with a .txt beside each."""

from collections.abc import Iterator
from pathlib import Path

from tfrecords_tools.captions.entries import Entry, Fault, Source
from tfrecords_tools.captions.names import photos_under
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError


def read_sidecars(folder: Path) -> Source:
    return Source("text beside photos", "photos with a .txt of the same name beside each", _entries(folder))


def _entries(folder: Path) -> Iterator[Entry | Fault]:
    for photo in photos_under(folder):
        name = photo.relative_to(folder).as_posix()
        beside = (photo.with_name(stem + end) for stem in (photo.name, photo.stem) for end in (".txt", ".TXT"))
        sidecar = next(filter(Path.is_file, beside), None)
        if sidecar is None:
            yield Fault(name, f"no {photo.stem}.txt beside it")
            continue
        try:
            lines = [line for line in read_text(sidecar).split("\n") if line.strip()]
        except InputError as error:
            yield Fault(name, str(error))
            continue
        for line in lines or [""]:
            yield Entry(name, name, line)
