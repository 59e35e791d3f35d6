"""Runs an exported SavedModel in this process, through the signatures that TF Serving calls."""

import importlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.decoding.outputs import read_captions
from keras_vscap.runtime.exported import ExportedCaptioner, file_start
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

Inputs: TypeAlias = Mapping[str, list[bytes] | np.ndarray]
Outputs: TypeAlias = dict[str, np.ndarray]
Predict: TypeAlias = Callable[[str, Inputs], Outputs]  # takes a signature's name


class BatchFailed(InputError):
    """The graph failed as a whole, which damage deep inside one photo can cause."""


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

    def predict(self, signature: str, inputs: Inputs) -> Outputs:
        tf = self.library()
        try:
            outputs = self._model.signatures[signature](**{name: tf.constant(one) for name, one in inputs.items()})
        except tf.errors.OpError as error:
            raise BatchFailed(f"The model failed with {type(error).__name__}.") from error
        return {name: values.numpy() for name, values in outputs.items()}

    def run(self, **inputs: np.ndarray) -> Candidate:
        return _candidate(self.predict("serving_default", inputs), 0)

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        style = options.pop("style", None) if self.description["styles"] else None
        self.check_request("image", options)
        return served_candidates(self.predict, photos, style)


def served_candidates(
    predict: Predict, photos: Sequence[Photo], style: object, batch_size: int = PHOTOS_AT_ONCE
) -> Iterator[list[Candidate] | InputError]:
    """Where a batch fails, its photos are tried one by one, so that only a bad one goes without a caption."""
    for start in range(0, len(photos), batch_size):
        batch = photos[start : start + batch_size]
        one_by_one = served_candidates(predict, batch, style, batch_size=1)
        try:
            files = [servable_bytes(photo) for photo in batch]
        except InputError as error:
            yield from one_by_one if len(batch) > 1 else [error]
            continue
        try:
            outputs = _predict_files(predict, files, style)
        except BatchFailed as error:
            if len(batch) > 1:
                yield from one_by_one
            else:
                _check_blank_photo(predict, style)
                yield _failure(batch[0], f"It may be damaged. {error}")
        else:
            yield from _read_outputs(outputs, batch)


def _predict_files(predict: Predict, files: list[bytes], style: object) -> Outputs:
    if style:
        return predict("styled", {"image_bytes": files, "style": [str(style).encode()] * len(files)})
    return predict("serving_default", {"image_bytes": files})


def _check_blank_photo(predict: Predict, style: object) -> None:
    """A server gives a missing signature or input the same status as a damaged photo. A sound photo tells which."""
    blank = servable_bytes(np.zeros((8, 8, 3), np.uint8))
    try:
        _predict_files(predict, [blank], style)
    except BatchFailed as error:
        needed = "has styles" if style else "takes photos"
        raise InputError(f"The model fails on any photo. Check that it is an export that {needed}.\n{error}") from error


def _read_outputs(outputs: Outputs, photos: Sequence[Photo]) -> list[list[Candidate] | InputError]:
    try:
        return [
            _failure(photo, why.decode()) if why else [_candidate(outputs, row)]
            for row, (photo, why) in enumerate(zip(photos, outputs["error"], strict=True))
        ]
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError("The answer is not a keras-vscap export's. Check the server's model.") from error


def _candidate(outputs: Outputs, row: int) -> Candidate:
    """The signatures give as strings what the graph gives as bytes."""
    own: dict[str, Any] = {name: [outputs[name][row]] for name in ("score", "confidence") if name in outputs}
    own["text"] = [np.frombuffer(outputs["caption"][row], np.uint8)]
    if "keywords" in outputs:
        own["keywords"] = [np.frombuffer(word, np.uint8) for word in outputs["keywords"][row]]
    return read_captions(own)[0]


def _failure(photo: Photo, why: str) -> InputError:
    return InputError(f"{photo}: {why}" if isinstance(photo, PathLike) else why)


def servable_bytes(photo: Photo) -> bytes:
    """The photo's own bytes where the graph can decode them, and otherwise a PNG of it."""
    starts = tuple(SERVED_FORMATS.values())
    with suppress(OSError):  # `open_photo` names the cause
        if isinstance(photo, PathLike) and Path(photo).is_file() and file_start(Path(photo)).startswith(starts):
            return Path(photo).read_bytes()
    if isinstance(photo, bytes) and photo.startswith(starts):
        return photo
    with io.BytesIO() as file:
        open_photo(photo).save(file, "PNG", compress_level=1)
        return file.getvalue()


def versions(base: Path) -> list[int]:
    return [int(entry.name) for entry in base.glob("*") if entry.name.isdecimal()]


def _latest(path: Path) -> Path:
    return path / str(max(versions(path))) if versions(path) else path


def _check_ops(graph_file: Path) -> None:
    """Refuses a graph that could touch files, the network or Python."""
    import tensorflow as tf
    from tensorflow.core.protobuf import saved_model_pb2

    def is_stateful(op: str) -> bool:
        with suppress(tf.errors.NotFoundError):  # one of the graph's own functions
            return tf.Graph().op_def_for_type(op).is_stateful
        return False

    for graph in saved_model_pb2.SavedModel.FromString(graph_file.read_bytes()).meta_graphs:
        ops = {node.op for node in graph.graph_def.node}
        for function in graph.graph_def.library.function:
            # Every SavedModel has a function that saves it, which loading never calls.
            saves = function.signature.name.startswith("__inference__traced_save")
            ops |= {node.op for node in function.node_def} - (SAVING_OPS if saves else set())
        stateful = set(filter(is_stateful, ops))
        if reaching := (stateful - HARMLESS_STATEFUL_OPS) | (ops & STATELESS_OPS_WITH_REACH):
            raise InputError(f"{graph_file} has ops that no captioner needs ({some_of(sorted(reaching))}). Not run.")
