"""Says what a caption file, a data set or a model holds."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_vscap.runtime import model_file
from tfrecords_tools.captions import Columns, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy
from tfrecords_tools.manifest import FORMAT_VERSION, MANIFEST_NAME, SHARD_FOLDER, SPLITS, Manifest


def inspect(path: PathLike, columns: Columns | None = None) -> dict[str, Any]:
    path = as_path(path)
    if _is_dataset(path):
        return _dataset_facts(Manifest.read(path))
    if _is_model(path):
        return _model_facts(local_copy(model_file.locate(path)))
    file = read_captions(path, columns or Columns())
    splits = {caption.image: caption.split for caption in file.captions}
    return {
        "kind": "caption file",
        "format": file.format,
        "images": len(splits),
        "captions": len(file.captions),
        "splits": dict(Counter(split for split in splits.values() if split)),
        "styles": dict(Counter(caption.style for caption in file.captions if caption.style)),
        "skipped": file.skipped,
    }


def list_captions(path: PathLike, columns: Columns | None = None) -> Iterator[tuple[str, str]]:
    """Each image and caption of a caption file or a data set, in order."""
    path = as_path(path)
    if _is_model(path):
        raise InputError(f"{path} is a model. Only caption files and data sets have captions to list.")
    if _is_dataset(path):
        manifest = Manifest.read(path)
        for split in filter(manifest.count, SPLITS):
            yield from ((entry.image, text) for entry in manifest.entries(split) for text in entry.captions)
    else:
        yield from ((row.image, row.text) for row in read_captions(path, columns or Columns()).captions)


def _is_dataset(path: Path) -> bool:
    return (path / MANIFEST_NAME).is_file() or (path / SHARD_FOLDER).is_dir()


def _is_model(path: Path) -> bool:
    is_shipped = str(path) in model_file.SHIPPED and not path.is_file()
    return is_shipped or path.suffix.lower() in (".keras", ".tflite", ".onnx") or model_file.holds_model(path)


def _dataset_facts(manifest: Manifest) -> dict[str, Any]:
    splits = {
        split: {
            "images": manifest.count(split),
            "captions": sum(len(entry.captions) for entry in manifest.entries(split)),
            "shards": len(manifest.record_files(split)),
        }
        for split in filter(manifest.count, SPLITS)
    }
    return {
        "kind": "data set",
        "format_version": FORMAT_VERSION,
        "splits": splits,
        "bytes": sum(shard.size for shard in manifest.shards),
        "encoder": manifest.encoder,
        "skipped": list(manifest.skipped.values()),
    }


def _model_facts(path: Path) -> dict[str, Any]:
    from keras_vscap.runtime import runtime_for  # caption files need no NumPy

    if runtime := runtime_for(path):
        return runtime(path).description
    family, config = model_file.read_config(path)
    schema = config["schema"]
    return {
        "kind": "model",
        "format_version": config["format_version"],
        "family": family,
        "words": len(schema["vocabulary"]["words"]),
        "max_length": schema["vocabulary"]["max_length"],
        "styles": schema["styles"],
        "bytes": path.stat().st_size,
        "encoder": schema["encoder"],
        "settings": config["settings"],
    }
