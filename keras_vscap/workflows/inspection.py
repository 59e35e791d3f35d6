"""Says what a caption file, a data set, a run or a model holds."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from keras_vscap.runtime import model_file
from tfrecords_tools.captions import CaptionFile, Columns, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy
from tfrecords_tools.manifest import MANIFEST_NAME, SHARD_FOLDER, SPLITS, Manifest

Facts = dict[str, object]


def inspect(path: PathLike, columns: Columns | None = None, *, images: PathLike | None = None) -> Facts:
    """Describes a caption file, a data set, a run or a model, without loading TensorFlow.

    Args:
        path: What to describe.
        columns: A caption file's columns, where they are not found by themselves.
        images: A caption file's photo folder. Adds missing and duplicate photos, the captions' lengths, their
            vocabulary and the captions that repeat.

    Returns:
        What `vscap inspect --json` prints.

    Example:
        ```python
        keras_vscap.inspect("captions.csv", images="photos")["photos"]["missing"]  # ["dog.jpg"]
        ```
    """
    path = as_path(path)
    is_dataset = _is_dataset(path)
    if not is_dataset and not model_file.is_model(path):
        return _caption_facts(read_captions(path, columns or Columns()), images)
    if images is not None:
        raise InputError(f"--images is for caption files, and {path} is not one. Leave it out.")
    if is_dataset:
        return _dataset_facts(Manifest.read(path))
    if not (path / model_file.RUN_SETTINGS).is_file():
        return _model_facts(local_copy(model_file.locate(path)))
    has_model = (path / model_file.RUN_MODEL).is_file()
    facts = _model_facts(local_copy(path / model_file.RUN_MODEL)) if has_model else {"kind": "run with no model yet"}
    return facts | {"run": _run_facts(path)}


def list_captions(path: PathLike, columns: Columns | None = None) -> Iterator[tuple[str, str]]:
    """Each image and caption of a caption file or a data set, in order."""
    path = as_path(path)
    if model_file.is_model(path):
        raise InputError(f"{path} is a model. Only caption files and data sets have captions to list.")
    if _is_dataset(path):
        manifest = Manifest.read(path)
        for split in filter(manifest.count, SPLITS):
            yield from ((entry.image, text) for entry in manifest.entries(split) for text in entry.captions)
    else:
        yield from ((row.image, row.text) for row in read_captions(path, columns or Columns()).captions)


def _is_dataset(path: Path) -> bool:
    return (path / MANIFEST_NAME).is_file() or (path / SHARD_FOLDER).is_dir()


def _caption_facts(file: CaptionFile, images: PathLike | None) -> Facts:
    splits = {caption.image: caption.split for caption in file.captions}
    facts: Facts = {
        "kind": "caption file",
        "format": file.format,
        "images": len(splits),
        "captions": len(file.captions),
        "splits": dict(Counter(split for split in splits.values() if split)),
        "styles": dict(Counter(caption.style for caption in file.captions if caption.style)),
        "skipped": file.skipped,
    }
    if images is None:
        return facts
    from keras_vscap.workflows.audit import photo_facts, text_facts  # a plain look need not wait for the tokenizer

    return facts | {"photos": photo_facts(list(splits), images), **text_facts(file.captions)}


def _run_facts(run: Path) -> Facts:
    def read(name: str) -> object:
        try:
            return json.loads((run / name).read_bytes()) if (run / name).is_file() else None
        except ValueError as error:
            raise InputError(f"{run / name} is damaged. Inspect the run's {model_file.RUN_MODEL} instead.") from error

    summary = read("summary.json")
    return {
        "finished": summary is not None,
        "settings": read(model_file.RUN_SETTINGS),
        "history": read("history.json") or [],
        "best": summary,
    }


def _dataset_facts(manifest: Manifest) -> Facts:
    def sizes(split: str) -> dict[str, int]:
        captions = sum(len(entry.captions) for entry in manifest.entries(split))
        counts = (
            {"sentences": captions} if manifest.is_text else {"images": manifest.count(split), "captions": captions}
        )
        return counts | {"shards": len(manifest.record_files(split))}

    return {
        "kind": "data set of sentences" if manifest.is_text else "data set",
        "format_version": manifest.format_version,
        "splits": {split: sizes(split) for split in filter(manifest.count, SPLITS)},
        "bytes": sum(shard.size for shard in manifest.shards),
        "encoder": manifest.encoder,
        "skipped": list(manifest.skipped.values()),
    }


def _model_facts(path: Path) -> Facts:
    from keras_vscap.runtime import runtime_for  # caption files need no NumPy

    if runtime := runtime_for(path):
        return runtime(path).description
    family, config = model_file.read_config(path)
    schema = config["schema"]
    return {
        "kind": "model",
        "format_version": config["format_version"],
        "family": family,
        "words": sum(is_word for _, _, is_word, *_ in schema["vocabulary"]["tokens"]),
        "max_length": schema["vocabulary"]["max_length"],
        "styles": schema["styles"],
        "bytes": path.stat().st_size,
        "encoder": schema["encoder"],
        "settings": config["settings"],
    }
