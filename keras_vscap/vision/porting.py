"""Copies PyTorch weights into Keras layers."""

from collections.abc import Iterable

import keras
import numpy as np
from safetensors import safe_open

from keras_vscap.vision.weights import Pretrained


class TorchWeights:
    def __init__(self, pretrained: Pretrained, prefix: str = "") -> None:
        self._file = safe_open(pretrained.weights, framework="numpy")
        self._prefix, self._names = prefix, set(self._file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(self._prefix + name)

    def rows(self, name: str, numbers: Iterable[int]) -> np.ndarray:
        """Of a table that is too large to read whole."""
        table = self._file.get_slice(self._prefix + name)
        return np.concatenate([table[number : number + 1] for number in numbers])

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._names

    def pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def dense(self, layer: keras.Layer, name: str) -> None:
        _assign_dense(layer, *self.pair(name))

    def norm(self, layer: keras.Layer, name: str) -> None:
        layer.set_weights(self.pair(name))

    def convolution(self, layer: keras.Layer, name: str) -> None:
        kernel = self[f"{name}.weight"].transpose(2, 3, 1, 0)
        layer.set_weights([kernel, self[f"{name}.bias"]] if layer.use_bias else [kernel])

    def attention(self, layer: keras.layers.MultiHeadAttention, name: str) -> None:
        """For attention stored as four projections."""
        _assign_attention(layer, [self.pair(f"{name}.{part}_proj") for part in ("q", "k", "v", "out")])

    def fused_attention(self, layer: keras.layers.MultiHeadAttention, name: str) -> None:
        """For attention whose query, key and value projections are stored as one."""
        weights, biases = (np.split(self[f"{name}.in_proj_weight"], 3), np.split(self[f"{name}.in_proj_bias"], 3))
        _assign_attention(layer, [*zip(weights, biases, strict=True), self.pair(f"{name}.out_proj")])


def _assign_dense(layer: keras.Layer, weight: np.ndarray, bias: np.ndarray) -> None:
    layer.set_weights([weight.T.reshape(layer.kernel.shape), bias.reshape(layer.bias.shape)])


def _assign_attention(layer: keras.Layer, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    projections = (layer.query_dense, layer.key_dense, layer.value_dense, layer.output_dense)
    for projection, (weight, bias) in zip(projections, pairs, strict=True):
        _assign_dense(projection, weight, bias)
