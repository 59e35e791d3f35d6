"""Opens any kind of model, importing only what it needs."""

from keras_vscap import model_file
from keras_vscap.runtime import runtime_for
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.files import PathLike


def load_model(model: PathLike, *, backbone: str | None = None) -> PhotoCaptioner:
    """Takes a run folder, a `.keras` file or an export. `backbone` is a local copy of a Keras model's backbone."""
    path = model_file.locate(model)
    if runtime := runtime_for(path):
        return runtime(path)
    model_file.read_config(path)  # a wrong file is told before TensorFlow loads
    from keras_vscap.models import load_keras_model

    captioner = load_keras_model(path)
    if backbone:
        captioner.image_encoder(backbone)
    return captioner
