"""Makes any image network give a feature map, and one vector for the whole photo."""

import math
import re

import keras
import keras_hub
from keras import ops

from keras_vscap.vision.networks import SIGNED, Network, Scaling
from tfrecords_tools.errors import InputError


class Backbone(keras.Model):
    """From float pixels in 0..255 to a feature map [images, side, side, size], and the whole photo's [images, size].

    It always runs as at inference: with no dropout, and with its batch statistics fixed.
    """

    network: keras.Model  # KerasHub's, inside it

    def unfreeze(self, blocks: int) -> None:
        """Makes the last blocks trainable, with all that follows them, and freezes the rest.

        Args:
            blocks: How many transformer or residual blocks.

        Example:
            ```python
            model.backbone.unfreeze(blocks=2)
            ```
        """
        places = {id(weight): place for place, weight in enumerate(self.weights)}
        starts = self._block_starts(places)
        if not 1 <= blocks <= len(starts):
            raise InputError(f"This backbone has {len(starts)} blocks, so {blocks} cannot be trained. Train it whole.")
        for layer in self._flatten_layers():  # each comes before those inside it
            layer.trainable = any(places[id(weight)] >= starts[-blocks] for weight in layer.weights)

    def enable_lora(self, rank: int) -> None:
        """Freezes the backbone, and trains low-rank changes to its attention's queries and values.

        Args:
            rank: The rank of each change.

        Example:
            ```python
            model.backbone.enable_lora(rank=8)
            ```
        """
        self.trainable = True
        self.network.enable_lora(rank)
        if not self.trainable_weights:
            raise InputError("LoRA changes attention, which this backbone lacks. Train its last blocks.")

    def _block_starts(self, places: dict[int, int]) -> list[int]:
        blocks: dict[int, object] = {}  # by a weight's place, the outermost block that holds it
        for layer in self._flatten_layers():
            if block := _block_of(layer):
                blocks = {places[id(weight)]: block for weight in layer.weights} | blocks
        return sorted({blocks[place]: place for place in sorted(blocks, reverse=True)}.values())


def _block_of(layer: keras.Layer) -> object:
    """KerasHub's blocks are classes such as `DINOV2Layer`, or layers with names such as `stack3_block2_conv`."""
    if type(layer).__name__.endswith(("Block", "Layer")):
        return id(layer)
    named = re.match(r".*block_?\d+", layer.name)
    return named[0] if named else None


def build_backbone(network: Network) -> Backbone:
    """It is frozen."""
    pixels = keras.Input((network.image_size, network.image_size, 3))
    scaled = rescale(pixels, network.scaling)
    outputs = _outputs(network.model, keras.tree.map_structure(lambda _: scaled, network.model.input))
    backbone = Backbone(pixels, keras.tree.map_structure(lambda x: ops.cast(x, "float32"), outputs), name="backbone")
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
