"""Runs an exported SavedModel in this process, through the signatures that TF Serving calls."""

import importlib
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.runtime.exported import ExportedCaptioner
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike
from tfrecords_tools.photos import Photo, open_photo

SERVED_FORMATS = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8"}
GRAPH_FILE, EXTRA_FOLDER = "saved_model.pb", "assets.extra"
DESCRIPTION_FILE = f"{EXTRA_FOLDER}/keras_vscap.json"
PHOTOS_AT_ONCE = 8

# A graph is a program. Ours only compute, and keep their weights.
HARMLESS_STATEFUL_OPS = {"VarHandleOp", "VarIsInitializedOp", "ReadVariableOp", "AssignVariableOp", "ResourceGather"}
HARMLESS_STATEFUL_OPS |= {"StatefulPartitionedCall", "While", "If", "Case", "Assert", "RestoreV2", "DisableCopyOnRead"}
SAVING_OPS = {"SaveV2", "MergeV2Checkpoints"}
STATELESS_OPS_WITH_REACH = {"ReadFile", "MatchingFiles", "ImmutableConst", "PyFuncStateless"}

Predict = Callable[[str, dict[str, list[bytes]]], dict[str, Sequence[Any]]]  # signature, inputs -> outputs


class SavedModelCaptioner(ExportedCaptioner):
    @staticmethod
    def recognizes(path: Path) -> bool:
        return (_latest(path) / GRAPH_FILE).is_file()

    @staticmethod
    def library() -> ModuleType:
        return importlib.import_module("tensorflow")

    def open(self, path: Path) -> bytes:
        description = (_latest(path) / DESCRIPTION_FILE).read_bytes()
        _check_ops(_latest(path) / GRAPH_FILE)
        self._model = self.library().saved_model.load(str(_latest(path)))
        return description

    def predict(self, signature: str, inputs: dict[str, Any]) -> dict[str, Sequence[Any]]:
        tensors = {name: self.library().constant(values) for name, values in inputs.items()}
        return {name: values.numpy() for name, values in self._model.signatures[signature](**tensors).items()}

    def run(self, **inputs: np.ndarray) -> str:
        return self.predict("serving_default", inputs)["caption"][0].decode()

    def candidates(self, photos: Sequence[Photo], **options: Any) -> Iterator[list[Candidate] | InputError]:
        style = options.pop("style", None) if self.description["styles"] else None
        self.check_request("image", options)
        return served_candidates(self.predict, photos, style)


def served_candidates(
    predict: Predict, photos: Sequence[Photo], style: str | None
) -> Iterator[list[Candidate] | InputError]:
    for start in range(0, len(photos), PHOTOS_AT_ONCE):
        some, files, unreadable = photos[start : start + PHOTOS_AT_ONCE], [], {}
        for number, photo in enumerate(some):
            try:
                files.append(servable_bytes(photo))
            except InputError as error:
                files.append(b"")
                unreadable[number] = error
        styles = {"style": [style.encode()] * len(files)} if style else {}
        outputs = predict("styled" if style else "serving_default", {"image_bytes": files} | styles)
        for number, photo in enumerate(some):
            if why := outputs["error"][number].decode():
                yield unreadable.get(number) or InputError(f"{photo}: {why}" if isinstance(photo, PathLike) else why)
            else:
                yield [Candidate(outputs["caption"][number].decode(), float(outputs["score"][number]))]


def servable_bytes(photo: Photo) -> bytes:
    """The photo's own bytes where the graph can decode them, and otherwise a PNG of it."""
    data = Path(photo).read_bytes() if isinstance(photo, PathLike) and Path(photo).is_file() else photo
    if isinstance(data, bytes) and data.startswith(tuple(SERVED_FORMATS.values())):
        return data
    with io.BytesIO() as file:
        open_photo(photo).save(file, "PNG", compress_level=1)
        return file.getvalue()


def versions(base: Path) -> list[int]:
    return [int(entry.name) for entry in base.glob("*") if entry.name.isdecimal()]


def _latest(path: Path) -> Path:
    return path / str(max(versions(path))) if versions(path) else path


def _check_ops(graph_file: Path) -> None:
    """Refuses a graph that could touch files, the network or Python."""
    from tensorflow.core.protobuf import saved_model_pb2
    from tensorflow.python.framework import op_def_registry

    for graph in saved_model_pb2.SavedModel.FromString(graph_file.read_bytes()).meta_graphs:
        ops = {node.op for node in graph.graph_def.node}
        for function in graph.graph_def.library.function:
            # Every SavedModel has a function that saves it, which loading never calls.
            saves = function.signature.name.startswith("__inference__traced_save")
            ops |= {node.op for node in function.node_def} - (SAVING_OPS if saves else set())
        stateful = {op for op in ops if getattr(op_def_registry.get(op), "is_stateful", False)}
        if reaching := (stateful - HARMLESS_STATEFUL_OPS) | (ops & STATELESS_OPS_WITH_REACH):
            raise InputError(f"{graph_file} has ops that no captioner needs ({some_of(sorted(reaching))}). Not run.")
