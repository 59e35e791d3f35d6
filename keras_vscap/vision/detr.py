"""The DETR object detector (Carion et al., 2020) in Keras, from weights laid out as on the model hub."""

import itertools
from typing import TypeAlias

import keras
import numpy as np
from keras import layers, ops

from keras_vscap.vision.backbones import rescale
from keras_vscap.vision.networks import IMAGENET
from keras_vscap.vision.porting import TorchWeights
from keras_vscap.vision.weights import Pretrained
from tfrecords_tools.errors import InputError

Tensor: TypeAlias = keras.KerasTensor
TRUNK = "model.backbone.conv_encoder.model."
EPSILON = 1e-5


def load_detr(pretrained: Pretrained, image_size: int) -> keras.Model:
    """From float pixels in 0..255 to each query's class logits, "no object" last, and its centre and size."""
    config, weights = pretrained.config, TorchWeights(pretrained)
    if config.get("model_type") != "detr" or config.get("dilation") or f"{TRUNK}layer1.0.conv3.weight" not in weights:
        raise InputError(f"{pretrained.name} is not a DETR with an undilated ResNet-50 or ResNet-101.")
    pixels = keras.Input((image_size, image_size, 3))
    feature_map = _resnet(TorchWeights(pretrained, TRUNK), rescale(pixels, IMAGENET))
    parts = _Transformer(weights, config["encoder_attention_heads"])
    memory, places = parts.encode(feature_map, config["encoder_layers"])
    objects = parts.decode(memory, places, config["decoder_layers"])
    boxes = objects
    for number, activation in enumerate(["relu", "relu", "sigmoid"]):
        boxes = parts.dense(boxes, f"bbox_predictor.layers.{number}", activation)
    network = keras.Model(pixels, [parts.dense(objects, "class_labels_classifier"), boxes], name="detector")
    network.trainable = False
    return network


def _resnet(weights: TorchWeights, pixels: Tensor) -> Tensor:
    def convolve(x: Tensor, name: str, norm: str, stride: int = 1, activation: str | None = None) -> Tensor:
        """The frozen batch normalisation is folded into the kernel."""
        kernel, (gain, bias) = weights[f"{name}.weight"].transpose(2, 3, 1, 0), weights.pair(norm)
        gain = gain / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
        side = len(kernel)
        if stride > 1 and side > 1:  # PyTorch pads both ends alike, where "same" would not
            x = layers.ZeroPadding2D(side // 2, dtype="float32")(x)
        padding = "valid" if stride > 1 else "same"
        layer = layers.Conv2D(len(gain), side, stride, padding, activation=activation, dtype="float32")
        x = layer(x)
        layer.set_weights([kernel * gain, bias - gain * weights[f"{norm}.running_mean"]])
        return x

    x = layers.ZeroPadding2D(1, dtype="float32")(convolve(pixels, "conv1", "bn1", 2, "relu"))
    x = ops.max_pool(x, 3, 2)
    for stage in range(1, 5):
        blocks = (f"layer{stage}.{number}" for number in itertools.count())
        for block in itertools.takewhile(lambda block: f"{block}.conv1.weight" in weights, blocks):
            is_first, shortcut = block.endswith(".0"), x
            stride = 2 if is_first and stage > 1 else 1
            if is_first:
                shortcut = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = convolve(x, f"{block}.conv1", f"{block}.bn1", 1, "relu")
            x = convolve(x, f"{block}.conv2", f"{block}.bn2", stride, "relu")
            x = ops.relu(shortcut + convolve(x, f"{block}.conv3", f"{block}.bn3"))
    return x


class _Transformer:
    """Each method applies new layers, filled with the stored weights of that name."""

    def __init__(self, weights: TorchWeights, heads: int) -> None:
        self._weights, self._heads = weights, heads

    def encode(self, feature_map: Tensor, depth: int) -> tuple[Tensor, np.ndarray]:
        size, side = len(self._weights["model.input_projection.bias"]), feature_map.shape[1]
        projection = layers.Conv2D(size, 1, dtype="float32")
        x, places = ops.reshape(projection(feature_map), (-1, side * side, size)), _sine_places(side, size)
        self._weights.convolution(projection, "model.input_projection")
        for name in (f"model.encoder.layers.{number}" for number in range(depth)):
            x = self._feed_forward(self._attend(x, places, x, places, f"{name}.self_attn"), name)
        return x, places

    def decode(self, memory: Tensor, places: np.ndarray, depth: int) -> Tensor:
        queries = self._weights["model.query_position_embeddings.weight"]
        x = ops.zeros_like(memory[:, :1]) + np.zeros_like(queries)
        for name in (f"model.decoder.layers.{number}" for number in range(depth)):
            x = self._attend(x, queries, x, queries, f"{name}.self_attn")
            x = self._feed_forward(self._attend(x, queries, memory, places, f"{name}.encoder_attn"), name)
        return self._normalize(x, "model.decoder.layernorm")

    def dense(self, x: Tensor, name: str, activation: str | None = None) -> Tensor:
        layer = layers.Dense(len(self._weights[f"{name}.bias"]), activation, dtype="float32")
        x = layer(x)
        self._weights.dense(layer, name)
        return x

    def _attend(self, x: Tensor, own_places: np.ndarray, seen: Tensor, places: np.ndarray, name: str) -> Tensor:
        layer = layers.MultiHeadAttention(self._heads, x.shape[-1] // self._heads, dtype="float32")
        attended = layer(x + own_places, seen, key=seen + places)
        self._weights.attention(layer, name)
        return self._normalize(x + attended, f"{name}_layer_norm")

    def _feed_forward(self, x: Tensor, name: str) -> Tensor:
        change = self.dense(self.dense(x, f"{name}.fc1", "relu"), f"{name}.fc2")
        return self._normalize(x + change, f"{name}.final_layer_norm")

    def _normalize(self, x: Tensor, name: str) -> Tensor:
        layer = layers.LayerNormalization(epsilon=EPSILON, dtype="float32")
        x = layer(x)
        self._weights.norm(layer, name)
        return x


def _sine_places(side: int, size: int) -> np.ndarray:
    """[side², size]: half for the row and half for the column, with sines and cosines interleaved."""
    angles = (2 * np.pi * np.arange(1, side + 1) / side)[:, None] / 10_000 ** np.linspace(0, 1, size // 4, False)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(side, -1)
    return np.concatenate([np.repeat(waves, side, axis=0), np.tile(waves, (side, 1))], axis=1).astype(np.float32)
