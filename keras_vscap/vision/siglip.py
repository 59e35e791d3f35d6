"""Loads SigLIP's image tower, for which KerasHub has the network but no converter."""

import keras
import keras_hub

from keras_vscap.vision.porting import TorchWeights
from keras_vscap.vision.weights import Pretrained


def load_siglip(pretrained: Pretrained) -> keras.Model:
    config = pretrained.config.get("vision_config", pretrained.config)  # it omits the base model's sizes
    side = config.get("image_size", 224)
    network = keras_hub.models.SigLIPVisionEncoder(
        patch_size=config.get("patch_size", 16),
        hidden_dim=config.get("hidden_size", 768),
        num_layers=config.get("num_hidden_layers", 12),
        num_heads=config.get("num_attention_heads", 12),
        intermediate_dim=config.get("intermediate_size", 3072),
        image_shape=(side, side, 3),
        dtype="float32",
    )
    weights = TorchWeights(pretrained, "vision_model.")

    weights.convolution(network.embedding.patch_embedding, "embeddings.patch_embedding")
    network.embedding.position_embedding.set_weights([weights["embeddings.position_embedding.weight"]])
    port_blocks(weights, network.encoder_layers)
    weights.norm(network.post_layer_norm, "post_layernorm")
    network.head.probe.assign(weights["head.probe"])
    weights.fused_attention(network.head.attention, "head.attention")
    weights.norm(network.head.layer_norm, "head.layernorm")
    _port_mlp(weights, network.head.mlp, "head")
    return network


def port_blocks(weights: TorchWeights, blocks: list[keras.Layer]) -> None:
    """Both towers have the same transformer blocks."""
    for number, block in enumerate(blocks):
        name = f"encoder.layers.{number}"
        weights.attention(block.self_attn, f"{name}.self_attn")
        weights.norm(block.layer_norm1, f"{name}.layer_norm1")
        weights.norm(block.layer_norm2, f"{name}.layer_norm2")
        _port_mlp(weights, block.mlp, name)


def _port_mlp(weights: TorchWeights, layer: keras.Layer, name: str) -> None:
    weights.dense(layer.fc1, f"{name}.mlp.fc1")
    weights.dense(layer.fc2, f"{name}.mlp.fc2")
