import json
import pickle
from dataclasses import replace

import huggingface_hub
import keras
import keras_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

import keras_vscap
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.porting import TorchWeights
from keras_vscap.vision.regions import Grid
from keras_vscap.vision.weights import Pretrained
from tests.conftest import SMALL
from tests.toys import softmax, toy_model, toy_schema
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

IMAGENET_DOGS = slice(151, 269)
CONVERTER = {"image_size": (48, 48), "scale": [0.01, 0.02, 0.03], "offset": -1}
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 48, 48, 3), np.uint8)
SCALED = (PIXELS * CONVERTER["scale"] - 1).astype("f")


@pytest.fixture(scope="module")
def vit():
    sizes = {"num_layers": 1, "num_heads": 1, "hidden_dim": 8, "mlp_dim": 8}
    return keras_hub.models.ViTBackbone(image_shape=(48, 48, 3), patch_size=(16, 16), **sizes)


def test_a_transformers_tokens_become_the_whole_photo_and_the_grid(vit):
    encoder = ImageEncoder((vit, keras_hub.layers.ImageConverter(**CONVERTER)), Grid(3))
    np.testing.assert_allclose(encoder(PIXELS)[0].vectors, vit(SCALED)[0], atol=1e-4)
    assert encoder.backbone.network is vit and len(encoder.backbone.weights) == len(vit.weights)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder))(PIXELS)[0].vectors, encoder(PIXELS)[0].vectors)
    with pytest.raises(InputError, match="weights or preprocessing"):
        ImageEncoder.from_description(encoder.description, vit)


def test_a_task_brings_its_size_and_scaling():
    network = keras_hub.models.VGGBackbone(stackwise_num_repeats=[1, 1], stackwise_num_filters=[4, 4])
    preprocessor = keras_hub.models.VGGImageClassifierPreprocessor(keras_hub.layers.VGGImageConverter(**CONVERTER))
    task = keras_hub.models.VGGImageClassifier(network, 2, preprocessor, pooling="avg", pooling_hidden_dim=2)
    np.testing.assert_allclose(
        ImageEncoder(task, Grid(1))(PIXELS)[0].vectors[0], np.mean(network(SCALED), (0, 1, 2)), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["object", "preset"])
def test_a_model_asks_for_a_backbone_that_its_file_may_not_load(vit, pictures, tmp_path, kind):
    given = vit
    if kind == "preset":
        vit.save_to_preset(given := str(tmp_path / "preset"))
    keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path / "data", backbone=given, grid=2)
    data, path = keras_vscap.CaptionDataset(tmp_path / "data"), tmp_path / "model.keras"
    keras_vscap.VSLSTM(data.schema, **SMALL).save_for_use(path)
    with pytest.raises(InputError, match=r"Hand it back.*load_model\(..., backbone="):
        keras_vscap.load_model(path).caption([EXAMPLE_PHOTO])
    model = keras_vscap.load_model(path, backbone=given)
    again = keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path / "data", backbone=model)
    assert again == data.manifest and again.encoder["image_size"] == 48


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_an_export_holds_a_backbone_object(vit, tmp_path, format):
    model = toy_model(schema=replace(toy_schema(), encoder=ImageEncoder(vit, Grid(2)).description))
    model.image_encoder(vit)
    model.export(path := tmp_path / f"model.{format}", format)
    assert keras_vscap.load_model(path).caption([EXAMPLE_PHOTO]) == model.caption([EXAMPLE_PHOTO])


@pytest.mark.parametrize(
    "name", ["vit_base_patch16_224_imagenet", "kaggle://a/b/keras/c", "ram://a", "a/b", "{}", "hf://a/b"]
)
def test_a_file_cannot_choose_a_preset(name, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "dinov2", "registered_name": "Lambda"}))
    save_file({}, tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, revision: tmp_path / file)
    monkeypatch.setattr(keras_hub.models.Backbone, "from_preset", lambda *_, **__: pytest.fail("it was loaded"))
    description = EncoderDescription(
        backbone=name.format(tmp_path), regions=Grid(1).description, feature_size=1, identity=""
    )
    with pytest.raises(InputError, match="Hand it back"):
        ImageEncoder.from_description(description)


@pytest.mark.parametrize(
    ("shape", "message"), [((8,), "square RGB"), ((8, 4, 3), "square RGB"), ((8, 8, 3), "its head")]
)
def test_what_is_no_image_backbone_is_refused(shape, message):
    inputs = keras.Input(shape)
    with pytest.raises(InputError, match=message):
        ImageEncoder(keras.Model(inputs, keras.layers.Flatten()(inputs)), Grid(1))


@pytest.mark.parametrize("name", ["resnet50", "timm/mobilenetv3_large_100.ra_in1k", "hf://google/vit-base-patch16-224"])
@pytest.mark.slow
def test_real_backbones_see_a_dog(shared, name, capsys):
    """The checkpoint's own ImageNet classifier, in NumPy, reads our vector for the whole photo."""
    encoder = ImageEncoder(name, Grid(2))
    vector = encoder(load_photo(shared / "flickr8k/images/1001773457_577c3a7d70.jpg", 224)[None])[0].vectors[0]
    weights = TorchWeights(Pretrained.find(encoder.description.backbone, encoder.description.revision))
    if "conv_head.weight" in weights:
        kernel, bias = weights.pair("conv_head")
        vector = np.asarray(keras.ops.hard_swish(kernel[..., 0, 0] @ vector + bias))
    kernel, bias = weights.pair("fc" if "fc.bias" in weights else "classifier")
    assert softmax(kernel @ vector + bias)[IMAGENET_DOGS].sum() > 0.5
    assert not capsys.readouterr().out
