"""Pretrained networks that turn pixels into a feature map and one vector for the whole photo."""

import math
from collections.abc import Callable

import keras
import keras_hub
from keras import ops

from keras_vscap.vision.siglip import load_siglip
from keras_vscap.vision.weights import Pretrained
from tfrecords_tools.errors import InputError

IMAGE_SIZE = 224
IMAGE_SHAPE = (IMAGE_SIZE, IMAGE_SIZE, 3)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Outputs = tuple[keras.KerasTensor, keras.KerasTensor]  # [images, side, side, size] and [images, size]


def load_backbone(pretrained: Pretrained) -> keras.Model:
    """A frozen model from float pixels in 0..255 to the feature map and the whole-photo vector."""
    kind = str(pretrained.config.get("model_type") or pretrained.config.get("architecture"))
    build = next((build for prefix, build in ARCHITECTURES.items() if kind.startswith(prefix)), None)
    if build is None:
        raise InputError(f"{pretrained.name} is a {kind!r} model. Backbones can be {', '.join(ARCHITECTURES)}.")
    pixels = keras.Input(IMAGE_SHAPE)
    backbone = keras.Model(pixels, build(pretrained, pixels), name="backbone")
    backbone.trainable = False
    return backbone


def standardize(pixels: keras.KerasTensor) -> keras.KerasTensor:
    scale = [1 / (255 * std) for std in IMAGENET_STD]
    offset = [-mean / std for mean, std in zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)]
    return keras.layers.Rescaling(scale, offset, dtype="float32")(pixels)


def _preset(pretrained: Pretrained) -> keras.Model:
    return keras_hub.models.Backbone.from_preset(str(pretrained.folder), image_shape=IMAGE_SHAPE, dtype="float32")


def _as_map(patches: keras.KerasTensor) -> keras.KerasTensor:
    side = math.isqrt(patches.shape[1])
    return ops.reshape(patches, (-1, side, side, patches.shape[2]))


def _dinov2(pretrained: Pretrained, pixels: keras.KerasTensor) -> Outputs:
    network = _preset(pretrained)
    tokens = network({"images": standardize(pixels)})
    return _as_map(tokens[:, 1 + network.num_register_tokens :]), tokens[:, 0]


def _siglip(pretrained: Pretrained, pixels: keras.KerasTensor) -> Outputs:
    network = load_siglip(pretrained, IMAGE_SHAPE)
    with_patches = keras.Model(network.input, [network.post_layer_norm.output, network.output])
    patches, whole = with_patches({"images": pixels / 127.5 - 1})
    return _as_map(patches), whole


def _resnet(pretrained: Pretrained, pixels: keras.KerasTensor) -> Outputs:
    feature_map = _preset(pretrained)(standardize(pixels))
    return feature_map, ops.mean(feature_map, axis=(1, 2))


ARCHITECTURES: dict[str, Callable[[Pretrained, keras.KerasTensor], Outputs]] = {
    "dinov2": _dinov2,
    "siglip": _siglip,
    "resnet": _resnet,
}
