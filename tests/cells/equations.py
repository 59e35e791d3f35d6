"""NumPy parts of the papers' equations, for any backend."""

import numpy as np


def scramble(layer, seed=0, scale=0.6):
    """Random weights everywhere, so that no zero bias or unit gain hides a mistake."""
    random = np.random.default_rng(seed)
    for weight in layer.weights:
        values = random.normal(0, scale, weight.shape)
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    return layer


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def affine(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def lstm(gates, carry):
    input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=-1)
    carry = sigmoid(forget_gate) * carry + sigmoid(input_gate) * np.tanh(candidate)
    return sigmoid(output_gate) * np.tanh(carry), carry
