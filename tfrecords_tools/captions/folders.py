"""Finds a folder's captions: in a text file beside each photo, or in Hugging Face's metadata files."""

import re
from collections.abc import Callable
from pathlib import Path

from tfrecords_tools.captions.names import files_under, folder_splits, is_photo_name
from tfrecords_tools.captions.records import Record, Source
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of

METADATA_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
SIDECAR_COLUMNS = ("caption", "txt")  # Each is an extension. Where a photo has both, the .txt holds tags.
SPLIT_ORDER = ("train", "val", "test", None)
# Signs that a file's lines are one text, and not one caption each.
_SENTENCE_END = re.compile(r"""[.!?。！？।؟]["'”*)]*$""", re.MULTILINE)
_HEADING_OR_LIST = re.compile(r"[:：]\**\n|^[^-*•\n].*\n[-*•] |^#+ |^\*\*", re.MULTILINE)
_WRAPPED_SENTENCE = re.compile(r"[\w,]\n[a-z]")


def read_folder(folder: Path, read_file: Callable[[Path], Source]) -> Source:
    if own := next((folder / name for name in METADATA_NAMES if (folder / name).is_file()), None):
        return read_file(own)
    files = files_under(folder)
    beside = _sidecar_records(folder, files)
    metadata = {file.parent: file for name in reversed(METADATA_NAMES) for file in files if file.name == name}
    if metadata and 2 * sum(not record.fault for record in beside) <= len(beside):
        return _read_metadata(folder, list(metadata.values()), read_file)
    if all(record.fault.startswith("no ") for record in beside):
        others = some_of((file.relative_to(folder) for file in files if not is_photo_name(file.name)), 3)
        raise InputError(
            f"{folder} has no captions. Looked for photos with a .txt or .caption beside each, and for metadata.jsonl, "
            f".csv or .parquet.\nGive the caption file itself{f' (the folder has {others})' if others else ''}."
        )
    return Source("text beside photos", beside)


def _read_metadata(folder: Path, files: list[Path], read_file: Callable[[Path], Source]) -> Source:
    """Each file names photos relative to itself, and the folder that it is in may name their split."""
    splits = dict(zip(files, folder_splits([file.relative_to(folder).parent.parts for file in files]), strict=True))
    records = []
    for file in sorted(files, key=lambda file: (SPLIT_ORDER.index(splits[file]), file)):
        name = file.relative_to(folder).as_posix()
        for record in read_file(file).records:
            values = {**record.values, "split": splits[file]} if splits[file] else record.values
            place = f"{name} {record.place}"
            records.append(record._replace(place=place, values=values, folder=name.removesuffix(file.name)))
    return Source("Hugging Face image folder", records)


def _sidecar_records(folder: Path, files: list[Path]) -> list[Record]:
    by_stem = {(file.parent, file.stem, file.suffix.lower()): file for file in files}
    records = []
    for photo in (file for file in files if is_photo_name(file.name)):
        name = photo.relative_to(folder).as_posix()
        sidecars = {
            column: by_stem[key]
            for column in SIDECAR_COLUMNS
            for stem in (photo.stem, photo.name)
            if (key := (photo.parent, stem, f".{column}")) in by_stem and by_stem[key].is_file()
        }
        try:
            if not sidecars:
                raise InputError(f"no {photo.stem}.txt beside it")
            texts = {column: _captions_in(read_text(file)) for column, file in sidecars.items()}
            records.append(Record(name, {"image": name, **texts}))
        except InputError as error:
            records.append(Record(name, {}, fault=str(error)))
    return records


def _captions_in(text: str) -> list[str]:
    """A caption on each line, unless the lines are the paragraphs, the list or the wrapped sentences of one."""
    lines = [line.strip() for line in text.strip().split("\n")]
    text = "\n".join(lines)
    is_wrapped = text[:1].isupper() and _SENTENCE_END.search(lines[-1]) and _WRAPPED_SENTENCE.search(text)
    has_paragraphs = "" in lines and _SENTENCE_END.search(text)
    return [" ".join(filter(None, lines))] if has_paragraphs or is_wrapped or _HEADING_OR_LIST.search(text) else lines
