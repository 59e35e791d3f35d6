"""Opens any kind of model, importing only what it needs."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from keras_vscap.runtime import model_file, runtime_for
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, local_copy

ModelSource: TypeAlias = PhotoCaptioner | PathLike
Models: TypeAlias = ModelSource | Sequence[ModelSource] | None  # None is the shipped default


def load_model(model: Models = None, *, backbone: str | None = None) -> PhotoCaptioner:
    """Takes a run folder, a `.keras` file, an export or a shipped model's name. A list makes an ensemble.

    `backbone` is a local copy of a Keras model's backbone. A model that is open already is returned as it is.
    """
    sources = _sources(model)
    if not sources:
        raise InputError("The list of models is empty. Give at least one.")
    captioner, *others = map(_open, sources)
    if others:
        from keras_vscap.models.ensemble import Ensemble

        names = [source if isinstance(source, PathLike) else f"Model {n}" for n, source in enumerate(sources, 1)]
        captioner = Ensemble([captioner, *others], names)
    if backbone and hasattr(captioner, "image_encoder"):
        captioner.image_encoder(backbone)
    return captioner


def model_files(model: Models) -> Iterator[PathLike]:
    """The inputs, for `check_outputs`, of work with this model. It is not loaded."""
    for source in _sources(model):
        if path := source.source if isinstance(source, PhotoCaptioner) else source:
            yield from model_file.files_of(path)


def _sources(model: Models) -> list[ModelSource]:
    if model is None:
        return [model_file.SHIPPED["default"]]
    return [model] if isinstance(model, ModelSource) else list(model)


def _open(model: ModelSource) -> PhotoCaptioner:
    if isinstance(model, PhotoCaptioner):
        return model
    path = local_copy(model_file.locate(model))
    if runtime := runtime_for(path):
        return runtime(path)
    model_file.read_config(path)  # a wrong file is told before TensorFlow loads
    from keras_vscap.models import load_keras_model

    captioner = load_keras_model(path)
    captioner.source = path.absolute()
    return captioner
