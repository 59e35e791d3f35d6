import json
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file

import keras_vscap
from keras_vscap.vision.backbones import build_backbone
from keras_vscap.vision.networks import load_network
from keras_vscap.vision.regions import Grid, pool
from keras_vscap.vision.weights import Pretrained
from tests.toys import softmax
from tfrecords_tools.errors import InputError


@pytest.mark.parametrize("side", [1, 2, 3, 6])
def test_pooling_is_the_mean_over_each_cell(side):
    feature_map = np.random.default_rng(0).normal(size=(2, 4, 4, 5)).astype("f")
    fine = feature_map.repeat(side, 1).repeat(side, 2).reshape(2, side, 4, side, 4, 5)
    boxes, _ = Grid(side)(tf.zeros([2, 8, 8, 3]))
    np.testing.assert_allclose(pool(tf.constant(feature_map), boxes), fine.mean((2, 4)).reshape(2, -1, 5), atol=1e-5)


def test_siglip_weights_land_where_its_equations_use_them(tmp_path):
    size, random = 8, np.random.default_rng(0)
    block = "encoder.layers.0"
    square = [f"{block}.self_attn.{part}_proj" for part in ("q", "k", "v", "out")] + ["head.attention.out_proj"]
    square += [f"{owner}.mlp.fc{number}" for owner in (block, "head") for number in (1, 2)]
    norms = [f"{block}.layer_norm1", f"{block}.layer_norm2", "post_layernorm", "head.layernorm"]
    shapes = {f"{name}.weight": (size, size) for name in square} | {f"{name}.weight": (size,) for name in norms}
    shapes |= {f"{name}.bias": (size,) for name in [*square, *norms, "embeddings.patch_embedding"]}
    shapes |= {
        "embeddings.patch_embedding.weight": (size, 3, 112, 112),
        "embeddings.position_embedding.weight": (4, size),
    }
    shapes |= {
        "head.probe": (1, 1, size),
        "head.attention.in_proj_weight": (3 * size, size),
        "head.attention.in_proj_bias": (3 * size,),
    }
    w = {name: random.normal(0, 0.01 if len(shape) == 4 else 0.5, shape).astype("f") for name, shape in shapes.items()}
    save_file({f"vision_model.{name}": values for name, values in w.items()}, tmp_path / "model.safetensors")
    sizes = {
        "patch_size": 112,
        "hidden_size": size,
        "intermediate_size": size,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "siglip", "vision_config": sizes}))

    def dense(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * w[f"{name}.weight"] + w[
            f"{name}.bias"
        ]

    def mlp(name, x):
        x = dense(f"{name}.mlp.fc1", x)
        return dense(f"{name}.mlp.fc2", x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))

    def attend(name, *parts):
        heads = [
            softmax(q @ k.T / 2) @ v for q, k, v in zip(*(np.split(part, 2, axis=1) for part in parts), strict=True)
        ]
        return dense(f"{name}.out_proj", np.concatenate(heads, axis=1))

    pixels = random.uniform(0, 255, (1, 224, 224, 3)).astype("f")
    x = np.einsum(
        "aibjc,ocij->abo", (pixels / 127.5 - 1).reshape(2, 112, 2, 112, 3), w["embeddings.patch_embedding.weight"]
    )
    x = x.reshape(4, size) + w["embeddings.patch_embedding.bias"] + w["embeddings.position_embedding.weight"]
    x += attend(f"{block}.self_attn", *(dense(f"{block}.self_attn.{p}_proj", norm(norms[0], x)) for p in "qkv"))
    x = norm("post_layernorm", x + mlp(block, norm(norms[1], x)))
    fused = zip(
        [w["head.probe"][0], x, x],
        *(np.split(w[f"head.attention.in_proj_{p}"], 3) for p in ("weight", "bias")),
        strict=True,
    )
    whole = attend("head.attention", *(values @ weight.T + bias for values, weight, bias in fused))

    feature_map, vector = build_backbone(load_network(tmp_path))(pixels)
    np.testing.assert_allclose(np.reshape(feature_map, (4, size)), x, atol=1e-3)
    np.testing.assert_allclose(vector, whole + mlp("head", norm("head.layernorm", whole)), atol=1e-3)


def test_an_unreachable_hub_and_an_unknown_name_are_clear_errors(monkeypatch):
    def unreachable(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(InputError, match="Cannot download facebook/dinov2-small.*local folder"):
        Pretrained.find("dinov2-small")
    with pytest.raises(InputError, match="not one of dinov2-small"):
        Pretrained.find("dino")


def test_an_unusable_cache_folder_is_named(monkeypatch, tmp_path):
    def download(*arguments, **options):
        (tmp_path / "file/hub").mkdir()  # the client lets such errors through

    (tmp_path / "file").touch()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match="cache folder .*: Not a directory. Set HF_HUB_CACHE"):
        Pretrained.find("dinov2-small")


def test_paths_bytes_images_and_arrays_agree(run, pictures):
    model, path = keras_vscap.load_model(run), pictures / "photos/test4.png"
    pixels = np.array(Image.open(path))
    assert (
        model.caption([path, str(path), path.read_bytes(), Image.open(path), pixels, pixels / 255])
        == ["A green ball on coal"] * 6
    )
    with pytest.raises(InputError, match="list of photos"):
        model.caption(pixels)


def test_no_library_loads_beside_the_encoding_threads(run, pictures, backbone, tmp_path):
    """`official` replaces the import function for every thread while it loads."""
    code = """
import sys, threading, keras_vscap

class Watcher:
    def find_spec(self, name, *_):
        if name.startswith("official"):
            assert not [thread for thread in threading.enumerate() if "ThreadPool" in thread.name], name

sys.meta_path.insert(0, Watcher())
run, pictures, backbone, out = sys.argv[1:]
keras_vscap.load_model(run).caption([pictures + "/photos/test0.png"] * 70, sample=True, top_k=2)
keras_vscap.prepare(pictures + "/captions.csv", pictures + "/photos", out, backbone=backbone)
"""
    subprocess.run([sys.executable, "-c", code, run, pictures, backbone, tmp_path], check=True)
