import json

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap import VSLSTM, CaptionDataset
from keras_vscap.vision.objects import DetectedObjects
from keras_vscap.vision.weights import Pretrained
from tests.backbones import write_detector
from tests.conftest import SMALL
from tests.toys import scramble, softmax
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo


def prepared(pictures, backbone, out, **options):
    keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", out, backbone=backbone, **options)
    return CaptionDataset(out)


def untrained(data):
    return scramble(VSLSTM(data.schema, **SMALL), scale=0.3)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("weights") / "detector", object_bias=3)


def test_the_most_confident_boxes_come_first_as_corners(detector):
    objects = DetectedObjects(Pretrained.find(detector), 4)
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 320, 320, 3)).astype("f")
    found = objects.detect(pixels)
    for image, (logits, boxes) in enumerate(zip(*map(np.array, objects._network(pixels)), strict=True)):
        chances = softmax(logits)[:, :-1]
        order = np.argsort(-chances.max(1))[:4]
        x, y, width, height = boxes[order].T
        corners = np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1).clip(0, 1)
        np.testing.assert_allclose(found.boxes[image], corners, atol=1e-5)
        np.testing.assert_array_equal(found.classes[image], chances[order].argmax(1))


def test_the_real_detector_finds_the_two_dogs(shared):
    objects = DetectedObjects(Pretrained.find("detr-resnet50"), 3)
    pixels = load_photo(shared / "flickr8k/images/1001773457_577c3a7d70.jpg", 224)[None].astype("f")
    found = objects.detect(pixels)
    assert [objects.class_names[kind] for kind in found.classes[0, :2].numpy()] == ["dog", "dog"]
    assert (found.confidences[0].numpy() > 0.9).tolist() == [True, True, False]


@pytest.mark.parametrize("format", ["tflite", "onnx", "savedmodel"])
@pytest.mark.slow
def test_a_box_model_captions_photos_and_exports(pictures, backbone, detector, tmp_path_factory, tmp_path, format):
    out = tmp_path_factory.getbasetemp() / "boxes"
    data = prepared(pictures, backbone, out, regions="boxes", detector=detector, most_boxes=3)
    model = untrained(data)
    stored = model.caption_split(data.manifest, "test")
    photos = [pictures / "photos" / image for image in stored]
    assert model.caption(photos) == list(stored.values())
    model.export(tmp_path / f"boxes.{format}", format, check=photos[:3])
    exported = keras_vscap.load_model(tmp_path / f"boxes.{format}")
    assert exported.caption(photos[:3]) == list(stored.values())[:3]
    assert str(tmp_path_factory.getbasetemp()) not in json.dumps(exported.description)


def test_a_photo_with_no_detection_has_the_whole_photo(pictures, backbone, tmp_path):
    blind = write_detector(tmp_path / "blind", object_bias=-20)
    data = prepared(pictures, backbone, tmp_path / "data", regions="boxes", detector=blind, most_boxes=3)
    assert next(iter(data.features("test", 2)))["boxes"].numpy().tolist() == [[[0, 0, 1, 1]]] * 2
    assert untrained(data).caption([pictures / "photos/test0.png"])[0]


def test_a_detector_of_ones_own(pictures, backbone, tmp_path):
    class RedderHalves:
        description = {"kind": "redder halves", "most": 2}  # noqa: RUF012

        def __call__(self, pixels):
            redness = tf.reduce_mean(tf.reshape(pixels[..., 0], [-1, 2, 112 * 224]), axis=2)
            return tf.zeros_like(redness)[..., None] + [[0, 0, 1, 0.5], [0, 0.5, 1, 1]], redness > 100

    data = prepared(pictures, backbone, tmp_path / "data", regions=RedderHalves())
    assert len(set(next(iter(data.features("train")))["mask"].numpy().sum(1))) > 1
    model, photo = untrained(data), pictures / "photos/test0.png"
    with pytest.raises(InputError, match="detector of your own"):
        model.caption([photo])
    model.image_encoder(detector=RedderHalves())
    assert model.caption([photo]) == [model.caption_split(data.manifest, "test")["test0.png"]]


def test_int8_encodes_every_split_for_the_same_models(pictures, backbone, data, tmp_path):
    quick, exact = prepared(pictures, backbone, tmp_path, grid=2, precision="int8"), CaptionDataset(data)
    assert quick.schema == exact.schema and quick.manifest.training_features.endswith("int8")
    for split in ("train", "test"):
        ours, theirs = (next(iter(each.features(split)))["regions"].numpy() for each in (quick, exact))
        assert not np.array_equal(ours, theirs)
        np.testing.assert_allclose(ours, theirs, atol=0.1)
