"""Makes any image network give a feature map, and one vector for the whole photo."""

import math

import keras
import keras_hub
from keras import ops

from keras_vscap.vision.networks import SIGNED, Network, Scaling
from tfrecords_tools.errors import InputError


def build_backbone(network: Network) -> keras.Model:
    """A frozen model from float pixels in 0..255 to [images, side, side, size] and [images, size].

    Its `network` is the KerasHub model inside it.
    """
    pixels = keras.Input((network.image_size, network.image_size, 3))
    scaled = rescale(pixels, network.scaling)
    outputs = _outputs(network.model, keras.tree.map_structure(lambda _: scaled, network.model.input))
    backbone = keras.Model(pixels, keras.tree.map_structure(lambda x: ops.cast(x, "float32"), outputs), name="backbone")
    backbone.network = network.model
    backbone.trainable = False
    return backbone


def rescale(pixels: keras.KerasTensor, scaling: Scaling) -> keras.KerasTensor:
    if scaling == SIGNED:
        return pixels / 127.5 - 1  # a product would round otherwise than stored features did
    return keras.layers.Rescaling(*scaling, dtype="float32")(pixels)


def _outputs(model: keras.Model, inputs: object) -> tuple[keras.KerasTensor, keras.KerasTensor]:
    if isinstance(model, keras_hub.models.SigLIPVisionEncoder):  # it gives only the pooled vector
        patches, whole = keras.Model(model.input, [model.post_layer_norm.output, model.output])(inputs)
        return _as_map(patches, math.isqrt(patches.shape[1])), whole
    output = keras.tree.flatten(model(inputs))[-1]  # of several stages, the deepest
    if output.ndim == 4:
        return output, ops.mean(output, axis=(1, 2))
    if output.ndim != 3:
        raise InputError(f"A backbone must give a feature map or patch tokens, not {output.shape}. Leave off its head.")
    # Any class and register tokens come before the patches.
    side = math.isqrt(output.shape[1] - getattr(model, "num_register_tokens", 0))
    extra = output.shape[1] - side**2
    return _as_map(output[:, extra:], side), output[:, 0] if extra else ops.mean(output, axis=1)


def _as_map(patches: keras.KerasTensor, side: int) -> keras.KerasTensor:
    return ops.reshape(patches, (-1, side, side, patches.shape[2]))
