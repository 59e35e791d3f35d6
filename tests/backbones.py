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


def write_detector(folder, size=8, queries=6, classes=3, object_bias=0.0):
    """A DETR with one narrow block in each stage and one layer on each side, with random weights."""
    random, shapes, gains = np.random.default_rng(0), {}, []

    def dense(name, outputs=size):
        shapes.update({f"{name}.weight": (outputs, size), f"{name}.bias": (outputs,)})

    def norm(name, *statistics):
        shapes.update({f"{name}.{part}": (size,) for part in ("weight", "bias", *statistics)})
        gains.extend([f"{name}.weight", f"{name}.running_var"])

    def convolution(name, norm_name, side, inputs=size):
        shapes[f"model.backbone.conv_encoder.model.{name}.weight"] = (size, inputs, side, side)
        norm(f"model.backbone.conv_encoder.model.{norm_name}", "running_mean", "running_var")

    convolution("conv1", "bn1", 7, inputs=3)
    for block in (f"layer{stage}.0" for stage in range(1, 5)):
        convolution(f"{block}.downsample.0", f"{block}.downsample.1", 1)
        for number, side in enumerate([1, 3, 1], 1):
            convolution(f"{block}.conv{number}", f"{block}.bn{number}", side)
    for layer, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        name = f"model.{layer}.layers.0"
        for part in ["fc1", "fc2", *(f"{kind}.{role}_proj" for kind in attentions for role in ("q", "k", "v", "out"))]:
            dense(f"{name}.{part}")
        for part in ["final", *attentions]:
            norm(f"{name}.{part}_layer_norm")
    norm("model.decoder.layernorm")
    dense("class_labels_classifier", classes + 1)
    for number, outputs in enumerate([size, size, 4]):
        dense(f"bbox_predictor.layers.{number}", outputs)
    shapes |= {"model.input_projection.weight": (size, size, 1, 1), "model.input_projection.bias": (size,)}
    shapes["model.query_position_embeddings.weight"] = (queries, size)

    weights = {
        name: np.ones(shape) if name in gains else random.normal(0, np.prod(shape[1:] or 100) ** -0.5, shape)
        for name, shape in shapes.items()
    }
    weights["model.query_position_embeddings.weight"] *= 20
    weights["class_labels_classifier.bias"][0] += object_bias
    weights["class_labels_classifier.bias"][-1] -= object_bias
    folder.mkdir(parents=True)
    save_file({name: values.astype(np.float32) for name, values in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "detr", "encoder_attention_heads": 2, "encoder_layers": 1, "decoder_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | {"id2label": dict(enumerate("abc"))}))
    return str(folder)
