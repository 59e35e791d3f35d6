"""Loads a KerasHub image network, with the picture size and the scaling that it was trained with."""

import hashlib
import io
import json
import logging
import os
import re
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import keras
import keras_hub
import numpy as np
from keras_hub.layers import ImageConverter
from safetensors import SafetensorError

from keras_vscap.vision.siglip import load_siglip
from keras_vscap.vision.weights import CONFIG_NAME, HUB_SCHEME, PREPROCESSOR_NAME, NoSafetensorsError, Pretrained
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

logger = logging.getLogger(__name__)

# A name or a folder; found weights; a KerasHub backbone or task; or a backbone with its image converter.
BackboneSource: TypeAlias = PathLike | Pretrained | keras.Model | tuple[keras.Model, ImageConverter]

IMAGE_SIZE = 224  # where a network does not say
REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Scaling(NamedTuple):
    """A network reads `pixels * scale + offset`, for pixels in 0..255. Each has a number for each channel."""

    scale: list[float]
    offset: list[float]

    @classmethod
    def standardizing(cls, mean: list[float], std: list[float]) -> Self:
        return cls([1 / (255 * each) for each in std], [-m / s for m, s in zip(mean, std, strict=True)])

    @classmethod
    def of(cls, converter: ImageConverter) -> Self:
        scale = 1 if converter.scale is None else converter.scale
        offset = 0 if converter.offset is None else converter.offset
        return cls((np.ones(3) * scale).tolist(), (np.ones(3) * offset).tolist())


IMAGENET = Scaling.standardizing([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
SIGNED = Scaling.standardizing([0.5] * 3, [0.5] * 3)  # -1..1
CLIP = Scaling.standardizing([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711])
USUAL_SCALINGS = {"ViTBackbone": SIGNED, "SigLIPVisionEncoder": SIGNED, "XceptionBackbone": SIGNED}
USUAL_SCALINGS |= {"CLIPVisionEncoder": CLIP}


@dataclass(frozen=True)
class Network:
    model: keras.Model  # KerasHub's
    image_size: int
    scaling: Scaling
    name: str
    checksum: str
    revision: str | None = None
    is_standard: bool = False  # a DINOv2, SigLIP or ResNet in safetensors, whose scaling goes without saying


def load_network(source: BackboneSource) -> Network:
    """Anything but `Pretrained` can run code or fetch from anywhere, so it must come from the user, not a file."""
    if isinstance(source, PathLike):
        return _from_name(os.fspath(source))
    if isinstance(source, Pretrained):
        return _from_safetensors(source)
    if isinstance(source, keras_hub.models.Task):
        source = source.backbone, getattr(source.preprocessor, "image_converter", None)
    model, converter = source if isinstance(source, tuple) else (source, None)
    return _from_object(model, converter, name=f"a {type(model).__name__} object")


def _from_name(name: str) -> Network:
    if REPOSITORY.fullmatch(name) and not Path(name).parent.exists():
        name = HUB_SCHEME + name
    try:
        return _from_safetensors(Pretrained.find(name))
    except NoSafetensorsError:
        is_preset = "://" in name or Path(name, CONFIG_NAME).is_file() or name in keras_hub.models.Backbone.presets
        if not is_preset:
            raise
    model, converter = _from_preset(name, name), None
    with suppress(FileNotFoundError):  # a backbone that was saved alone
        converter = ImageConverter.from_preset(name)
    return _from_object(model, converter, name)


def _from_safetensors(pretrained: Pretrained) -> Network:
    config, folder = pretrained.config, pretrained.folder
    kind = str(config.get("model_type") or config.get("architecture"))
    is_standard, size = kind.startswith(("dinov2", "siglip", "resnet")), IMAGE_SIZE
    if kind.startswith("siglip"):
        model, scaling = _from_siglip(pretrained), SIGNED
    elif is_standard:
        model, scaling = _from_preset(str(folder), pretrained.name, image_shape=(size, size, 3)), IMAGENET
    else:
        model = _image_tower(_from_preset(str(folder), pretrained.name), pretrained.name)
        timm, path = config.get("pretrained_cfg", {}), folder / PREPROCESSOR_NAME
        stated = json.loads(path.read_bytes()) if path.is_file() else {}
        mean, std = timm.get("mean") or stated.get("image_mean"), timm.get("std") or stated.get("image_std")
        scaling = Scaling.standardizing(mean, std) if mean and std else _usual_scaling(model, pretrained.name)
        size = timm.get("input_size", [size])[-1]
    size = _fixed_size(model) or size
    return Network(model, size, scaling, pretrained.name, pretrained.checksum, pretrained.revision, is_standard)


def _from_siglip(pretrained: Pretrained) -> keras.Model:
    try:
        return load_siglip(pretrained)
    except (ValueError, SafetensorError) as error:  # a tensor has another shape, or is missing
        raise InputError(
            f"The weights of {pretrained.name} are damaged, or are not those of the SigLIP that its {CONFIG_NAME} "
            "describes. Choose another."
        ) from error


def _from_object(model: keras.Model, converter: ImageConverter | None, name: str) -> Network:
    model, checksum = _image_tower(model, name), hashlib.sha256()
    for weight in model.weights:
        checksum.update(weight.numpy().tobytes())
    size = converter.image_size[0] if converter and converter.image_size else IMAGE_SIZE
    scaling = Scaling.of(converter) if converter else _usual_scaling(model, name)
    return Network(model, _fixed_size(model) or size, scaling, name, checksum.hexdigest())


def _from_preset(preset: str, name: str, **options: object) -> keras.Model:
    try:
        with redirect_stdout(io.StringIO()):  # some converters print a line for each layer
            return keras_hub.models.Backbone.from_preset(preset, dtype="float32", **options)
    except Exception as error:  # converters and download clients raise all sorts
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"KerasHub cannot load {name} ({type(error).__name__}: {cause}). Choose another.") from error


def _image_tower(model: keras.Model, name: str) -> keras.Model:
    tower = getattr(model, "vision_encoder", model)  # CLIP and SigLIP have a text tower too
    shapes = [tensor.shape for tensor in getattr(tower, "inputs", [])]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] != shapes[0][2] or shapes[0][3] != 3:
        raise InputError(f"A backbone must take square RGB pictures, and {name} takes {shapes or 'none'}.")
    return tower


def _fixed_size(model: keras.Model) -> int | None:
    return model.inputs[0].shape[1]


def _usual_scaling(model: keras.Model, name: str) -> Scaling:
    scaling = USUAL_SCALINGS.get(type(model).__name__, IMAGENET)
    logger.warning(
        "No preprocessing came with %s, so pixels are scaled as is usual for its kind: by %s, plus %s.",
        *(name, np.round(scaling.scale, 4), np.round(scaling.offset, 3)),
    )
    return scaling
