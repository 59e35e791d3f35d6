"""Pixels and strings in `fit`, and backbones that are trained."""

import json
import shutil
import subprocess
import sys

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_vscap
from keras_vscap import VSLSTM, CaptionDataset, CiderD, HadamardCaptioner, SelfCritical, load_model
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.regions import Grid
from tests.conftest import SMALL
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import load_photo

QUIET = {"verbose": 0, "shuffle": False}


@pytest.fixture(scope="module")
def val(data, pictures):
    """The validation split's pixels, and each photo's captions."""
    entries = list(Manifest.read(data).entries("val"))
    pixels = np.stack([load_photo(pictures / "photos" / entry.image, 224) for entry in entries])
    return pixels, [entry.captions for entry in entries]


def pairs_of(pixels, texts, size=8):
    return tf.data.Dataset.from_tensor_slices((pixels, tf.ragged.constant(texts))).batch(size)


def features_of(model, pixels):
    return model.image_encoder()(pixels[:1])[0].vectors


def test_photos_and_strings_give_the_loss_of_their_stored_features(run, data, val):
    model, (pixels, texts) = load_model(run), val
    model.compile(run_eagerly=True)
    stored = CaptionDataset(data, schema=model.schema)
    loss = pytest.approx(model.evaluate(stored.batches("val"), verbose=0), rel=0.01)
    assert model.evaluate(pairs_of(pixels, texts), verbose=0) == loss
    assert model.evaluate(pixels / 255, np.array([[*own, "", " "] for own in texts]), verbose=0) == loss
    deep = 257 * pixels.astype(np.uint16)
    assert model.evaluate(pairs_of(deep, texts), verbose=0) == loss and model.generate(deep) == model.generate(pixels)
    assert model.evaluate(stored.with_photos().batches("val"), verbose=0) == loss
    assert model.evaluate(stored.features("val"), verbose=0) == loss
    larger = np.stack([Image.fromarray(image).resize((300, 250)) for image in pixels[:2]])
    firsts = [own[0] for own in texts[:2]]
    assert model.test_on_batch(larger, firsts) == pytest.approx(model.test_on_batch(pixels[:2], firsts), abs=0.02)

    captions = list(model.caption_split(stored.manifest, "val").values())
    assert model.generate(tf.constant(pixels)) == model.generate(pairs_of(pixels, texts)) == captions
    assert list(model.predict(pixels, verbose=0)) == list(model.predict(stored.features("val"), verbose=0)) == captions
    assert model.generate(pixels[0]) == captions[0]

    with pytest.raises(InputError, match=r"pixels are uint8 shaped \(224, 224, 3\)"):
        model.evaluate(pairs_of(pixels, texts).unbatch(), verbose=0)
    with pytest.raises(InputError, match="captions are int32"):
        model.test_on_batch(pixels[:2], [1, 2])
    with pytest.raises(InputError, match="look normalised"):
        model.test_on_batch(pixels[:2] / 127.5 - 1, firsts)


@pytest.mark.slow
def test_a_new_model_learns_from_augmented_pixels_with_both_objectives(backbone, val):
    keras.utils.set_random_seed(1)
    pixels, texts = val
    pairs = pairs_of(pixels, texts)
    model = VSLSTM.for_dataset(pairs.shuffle(9), backbone=backbone, grid=2, max_length=12, **SMALL)
    augment = keras.Sequential([keras.layers.RandomCrop(216, 216), keras.layers.RandomFlip("horizontal")])
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(pairs.map(lambda x, y: (augment(x, training=True), y)).cache().repeat(40), **QUIET)
    assert np.mean([caption in own for caption, own in zip(model.generate(pixels), texts, strict=True)]) > 0.8

    model.compile(keras.optimizers.Adam(1e-4), SelfCritical(CiderD(pairs, model.schema.vocabulary)))
    assert model.fit(pixels, texts, **QUIET).history["reward"][0] > 1
    with pytest.raises(InputError, match="never ends"):
        HadamardCaptioner.for_dataset(pairs.repeat(), backbone=backbone)


@pytest.mark.parametrize("how", ["all", "last", "lora"])
def test_a_trained_backbone_is_saved_and_its_old_features_are_refused(how, run, data, val, tmp_path):
    model, (pixels, texts), path = load_model(run), val, tmp_path / "tuned.keras"
    untouched, stored = features_of(model, pixels), CaptionDataset(data, schema=model.schema)
    if how == "all":
        model.backbone.trainable = True
    else:
        model.backbone.unfreeze(blocks=1) if how == "last" else model.backbone.enable_lora(rank=2)
    model.compile(keras.optimizers.Adam(0.02), run_eagerly=how != "last")
    model.save_for_use(path)
    assert path.stat().st_size == pytest.approx((run / "model.keras").stat().st_size, abs=100)
    with pytest.raises(InputError, match="backbone is trainable"):
        model.fit(stored.batches("val"), **QUIET)
    model.evaluate(stored.batches("val"), verbose=0)  # traces the step while the features still suit
    model.save_weights(tmp_path / "start.weights.h5")

    before = {id(weight): weight.numpy() for weight in model.backbone.weights}
    model.fit(pairs_of(pixels, texts), **QUIET)
    moved = {id(weight) for weight in model.backbone.weights if (weight.numpy() != before[id(weight)]).any()}
    assert moved and moved <= set(map(id, model.backbone.trainable_weights))
    tuned = features_of(model, pixels)
    assert np.abs(tuned - untouched).max() > 1e-3
    with pytest.raises(InputError, match="photos=True"):
        model.evaluate(stored.batches("val"), verbose=0)
    with pytest.raises(InputError, match="not the model's"):
        model.predict(stored.features("val"), verbose=0)
    with pytest.raises(InputError, match="photos=True"):
        CaptionDataset(data, schema=model.schema)

    model.save(path)
    resumed = keras.saving.load_model(path)
    for loaded in (load_model(path), resumed):
        assert loaded.schema == model.schema
        np.testing.assert_allclose(features_of(loaded, pixels), tuned, atol=1e-5)
    assert [w.shape for w in resumed.trainable_weights] == [w.shape for w in model.trainable_weights]
    assert resumed.optimizer.iterations == model.optimizer.iterations.numpy() > 0
    model.load_weights(tmp_path / "start.weights.h5")
    assert model.schema == stored.schema
    np.testing.assert_allclose(features_of(model, pixels), untouched, atol=1e-6)


def test_the_backbone_takes_a_share_of_the_optimizers_step(run, val):
    model, (pixels, texts) = load_model(run), val
    model.backbone.unfreeze(blocks=1)
    start, steps = [variable.numpy() for variable in model.variables], []
    watched = [model.backbone.trainable_weights[-2], model.to_words.bias]
    for scale in (1, 0.25):
        for variable, value in zip(model.variables, start, strict=True):
            variable.assign(value)
        model.compile(keras.optimizers.Adam(0.01), backbone_lr_scale=scale, run_eagerly=True)
        before = [weight.numpy() for weight in watched]
        model.train_on_batch(pixels[:4], texts[:4])
        steps.append([weight.numpy() - old for weight, old in zip(watched, before, strict=True)])
    assert np.abs(steps[0][0]).max() > 0.005
    np.testing.assert_allclose(steps[1][0], 0.25 * steps[0][0], atol=1e-6)
    np.testing.assert_allclose(steps[1][1], steps[0][1], atol=1e-6)


def test_the_last_blocks_of_a_transformer_and_of_a_resnet():
    vit = keras_hub.models.ViTBackbone((32, 32, 3), 16, num_layers=3, num_heads=1, hidden_dim=4, mlp_dim=4)
    backbone = ImageEncoder(vit, Grid(1)).backbone
    backbone.unfreeze(blocks=2)
    encoder = vit.layers[-1]
    wanted = [*encoder.encoder_layers[1].weights, *encoder.encoder_layers[2].weights, *encoder.layer_norm.weights]
    assert set(map(id, backbone.trainable_weights)) == set(map(id, wanted))
    with pytest.raises(InputError, match="has 3 blocks"):
        backbone.unfreeze(blocks=4)

    resnet = keras_hub.models.ResNetBackbone([64], [3], [64, 4], [1, 2], [1, 2], "basic_block", image_shape=(32, 32, 3))
    backbone = ImageEncoder(resnet, Grid(1)).backbone
    backbone.unfreeze(blocks=1)
    assert {weight.path[:13] for weight in backbone.trainable_weights} == {"stack1_block1"}
    with pytest.raises(InputError, match="lacks"):
        backbone.enable_lora(2)


@pytest.mark.slow
def test_the_commands_follow_a_trained_backbone(vscap, run, data, pictures, val, tmp_path):
    def succeeds(*arguments):
        status, out, messages = vscap(*arguments)
        assert status == 0, messages
        return out

    tuned, own, photo = tmp_path / "tuned", tmp_path / "data", pictures / "photos/test0.png"
    settings = ["tune_backbone=last", "backbone_blocks=1", "backbone_lr_scale=1", "learning_rate=0.003", "batch_size=8"]
    succeeds("train", data, "--out", tuned, "--init", run, "--epochs", 1, "--set", *settings)
    model = load_model(tuned)
    assert np.abs(features_of(model, val[0]) - features_of(load_model(run), val[0])).max() > 0.01
    caption = json.loads(succeeds("caption", photo, "--model", tuned, "--json"))["caption"]
    assert keras_vscap.explain(tuned, photo).caption == caption
    exported = load_model(model.export(tmp_path / "tuned.tflite", format="tflite", check=[photo]).path)
    assert exported.caption([photo]) == [caption]

    succeeds("prepare", pictures / "captions.csv", "--images", pictures / "photos", "--out", own, "--backbone", tuned)
    stored = next(iter(CaptionDataset(own, schema=model.schema).features("val")))
    np.testing.assert_allclose(stored["regions"][0], features_of(model, val[0]), atol=0.005)
    scores = [json.loads(succeeds("evaluate", tuned, each, "--json", "--no-meteor"))["CIDEr"] for each in (data, own)]
    assert scores[0] == scores[1] > 100
    code = (
        "import sys, keras_vscap; keras_vscap.evaluate(*sys.argv[1:], meteor=False); print('keras_hub' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tuned, own], text=True) == "False\n"

    succeeds("train", data, "--out", tmp_path / "again", "--init", tuned, "--epochs", 1, "--set", "batch_size=8")
    assert load_model(tmp_path / "again").schema.encoder == model.schema.encoder
    with pytest.raises(InputError, match="not an export"):
        keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path / "no", backbone=exported.source)

    VSLSTM(CaptionDataset(own).schema, **SMALL).save_for_use(tmp_path / "new.keras")
    shutil.rmtree(tuned)
    np.testing.assert_array_equal(features_of(load_model(tmp_path / "new.keras"), val[0]), features_of(model, val[0]))
    (own / "backbone.npz").write_bytes(b"")
    assert "prepare` again" in vscap("train", own, "--out", tmp_path / "no")[2]
