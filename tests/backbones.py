"""A tiny backbone, so that the whole pipeline runs with no download."""

import json

import numpy as np
from safetensors.numpy import save_file


def write_backbone(folder, size=32, patch=56, seed=0):
    """A one-layer DINOv2 with random weights, laid out as on the model hub."""
    random = np.random.default_rng(seed)
    shapes = {
        "embeddings.cls_token": (1, 1, size),
        "embeddings.mask_token": (1, size),
        "embeddings.position_embeddings": (1, 1 + (224 // patch) ** 2, size),
        "embeddings.patch_embeddings.projection.weight": (size, 3, patch, patch),
        "embeddings.patch_embeddings.projection.bias": (size,),
    }
    block = "encoder.layer.0."
    attention = ["attention.query", "attention.key", "attention.value", "output.dense"]
    for name in [*(f"attention.{part}" for part in attention), "mlp.fc1", "mlp.fc2"]:
        shapes |= {f"{block}{name}.weight": (size, size), f"{block}{name}.bias": (size,)}
    weights = {name: random.normal(0, 0.05, shape) for name, shape in shapes.items()}
    # Each filter is one flat colour, so that features depend on colour more than on where edges fall.
    flat = random.normal(0, 1 / patch**2, (size, 3, 1, 1))
    weights["embeddings.patch_embeddings.projection.weight"] = np.tile(flat, (1, 1, patch, patch))
    for name in (f"{block}norm1", f"{block}norm2", "layernorm"):
        weights |= {f"{name}.weight": np.ones(size), f"{name}.bias": np.zeros(size)}
    weights |= {f"{block}layer_scale{number}.lambda1": np.ones(size) for number in (1, 2)}

    folder.mkdir(parents=True)
    save_file({name: values.astype(np.float32) for name, values in weights.items()}, folder / "model.safetensors")
    config = {
        "model_type": "dinov2",
        "image_size": 224,
        "patch_size": patch,
        "hidden_size": size,
        "mlp_ratio": 1,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "layerscale_value": 1.0,
        "use_swiglu_ffn": False,
        "hidden_dropout_prob": 0.0,
        "drop_path_rate": 0.0,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
