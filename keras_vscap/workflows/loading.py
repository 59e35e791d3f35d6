"""Opens any kind of model, importing only what it needs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from keras_vscap.runtime import model_file, runtime_for
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, local_copy
from tfrecords_tools.manifest import MANIFEST_NAME, SHARD_FOLDER, Manifest
from tfrecords_tools.photos import find_photos

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

ModelSource: TypeAlias = PhotoCaptioner | PathLike
Models: TypeAlias = ModelSource | Sequence[ModelSource] | None  # None is the shipped default


def load_model(
    model: Models = None, *, backbone: "BackboneSource | None" = None, precision: str = "float32"
) -> PhotoCaptioner:
    """Opens a model of any kind. A TFLite or ONNX file loads no TensorFlow.

    Args:
        model: A run folder, a `.keras` file, an export, a shipped model's name, or a model that is open already.
            A list makes an ensemble, and None is the shipped default.
        backbone: A Keras model's backbone, if it has moved, or is a KerasHub preset or an object.
        precision: With `"auto"`, a `.keras` file is run as `vscap caption` runs it: in int8 where that suits it.
            The result is then quicker to start and to run, but is no Keras model, and only captions and explains.

    Example:
        ```python
        keras_vscap.load_model("mobile").caption(["dog.jpg"])
        keras_vscap.load_model("mobile", precision="auto").caption(["dog.jpg"])  # no download, no TensorFlow
        ```
    """
    sources = _sources(model)
    if not sources:
        raise InputError("The list of models is empty. Give at least one.")
    if precision not in model_file.PRECISIONS:
        raise InputError(f"precision must be {' or '.join(model_file.PRECISIONS)}, not {precision!r}.")
    if precision == "auto" and len(sources) == 1 and (quick := _open_quickly(sources[0], backbone)):
        return quick
    captioner, *others = map(_open, sources)
    if others:
        from keras_vscap.models.ensemble import Ensemble

        names = [source if isinstance(source, PathLike) else f"Model {n}" for n, source in enumerate(sources, 1)]
        captioner = Ensemble([captioner, *others], names)
    if backbone and (keras_model := captioner.as_keras()):
        keras_model.image_encoder(backbone)
    return captioner


def model_files(model: Models, *, backbone: str | None = None) -> Iterator[PathLike | None]:
    """The inputs, for `check_outputs`, of work with this model. It is not loaded."""
    yield backbone
    for source in _sources(model):
        if path := source.source if isinstance(source, PhotoCaptioner) else source:
            yield from model_file.files_of(path)


def data_files(manifest: Manifest) -> Iterator[PathLike]:
    """Likewise for a data set: its own files and its photos, but not what a user keeps beside them."""
    yield from (manifest.folder / MANIFEST_NAME, manifest.folder / SHARD_FOLDER, *manifest.folder.glob("labels-*.json"))
    yield from manifest.folder.glob("backbone.npz")
    yield from find_photos([manifest.photos] if manifest.photos else [])


def _sources(model: Models) -> list[ModelSource]:
    if model is None:
        return [model_file.SHIPPED["default"]]
    return [model] if isinstance(model, ModelSource) else list(model)


def _open_quickly(model: ModelSource, backbone: "BackboneSource | None") -> PhotoCaptioner | None:
    from keras_vscap.workflows.quick import converted_model

    if isinstance(model, PhotoCaptioner) or runtime_for(path := local_copy(model_file.locate(model))):
        return None
    return converted_model(path, backbone)


def _open(model: ModelSource) -> PhotoCaptioner:
    if isinstance(model, PhotoCaptioner):
        return model
    path = local_copy(model_file.locate(model))
    if runtime := runtime_for(path):
        return runtime(path)
    model_file.read_config(path)  # a wrong file is reported before TensorFlow loads
    from keras_vscap.models import load_keras_model

    captioner = load_keras_model(path)
    captioner.source = path.absolute()
    return captioner
