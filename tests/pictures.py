"""A generated picture set and a tiny backbone, so that the whole pipeline runs with no download."""

import csv
import itertools
import json

import numpy as np
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

COLOURS = {"red": (220, 30, 30), "green": (30, 180, 30), "blue": (30, 30, 220), "yellow": (230, 220, 30)}
GROUNDS = {"snow": (245, 245, 245), "coal": (15, 15, 15), "sand": (170, 130, 90)}
SCENES = list(itertools.product(COLOURS, GROUNDS))


def draw(colour, ground, random):
    picture = Image.new("RGB", (int(random.integers(90, 130)), 100), GROUNDS[ground])
    left, top = random.integers(5, 30, 2)
    ImageDraw.Draw(picture).ellipse([left, top, left + 60, top + 60], COLOURS[colour])
    return picture


def write_picture_set(folder, counts=(("train", 72), ("val", 24), ("test", 12)), describe=None):
    """Writes `photos/` and `captions.csv`."""
    describe = describe or (lambda colour, ground: [f"A {colour} ball on {ground}"] * 2)
    (folder / "photos").mkdir(parents=True)
    random, rows = np.random.default_rng(0), [("image", "caption", "split")]
    for split, count in counts:
        for number, scene in zip(range(count), itertools.cycle(SCENES)):
            draw(*scene, random).save(folder / "photos" / f"{split}{number}.png")
            rows += [(f"{split}{number}.png", caption, split) for caption in describe(*scene)]
    with (folder / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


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
