import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import keras_vscap
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.encoder import ImageEncoder
from tests.backbones import write_detector
from tfrecords_tools.boxes import read_boxes
from tfrecords_tools.captions import Caption
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo
from tfrecords_tools.pipeline import read_batches


def test_listed_photos_get_their_boxes_and_the_rest_the_detectors(pictures, backbone, tmp_path):
    photos = shutil.copytree(pictures / "photos", tmp_path / "photos")
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.open(photos / "train0.png").resize((100, 200)).save(photos / "turned.jpg", exif=tags)
    names = ["turned.jpg", *(f"train{n}.png" for n in range(1, 5))]
    (tmp_path / "captions.json").write_text(json.dumps(dict.fromkeys(names, "A ball")))
    detector = write_detector(tmp_path / "detector", object_bias=3)

    def prepare(boxes):
        (tmp_path / "boxes.json").write_text(json.dumps(boxes))
        options = {"backbone": backbone, "regions": "boxes", "detector": detector, "most_boxes": 3}
        paths = (tmp_path / "captions.json", photos, tmp_path / "data")
        return keras_vscap.prepare(*paths, boxes=tmp_path / "boxes.json", **options)

    boxes = {"turned": [[0, 0, 50, 25], [100, -3, 203, 50]], "train1.png": [], "train2.png": [[500, 0, 600, 9]]}
    manifest = prepare(boxes)
    assert list(manifest.skipped) == ["train2.png"] and "outside" in manifest.skipped["train2.png"]
    found = {batch["image"][0].numpy().decode(): batch for batch in read_batches(manifest, "train", 1, dict)}
    encoder = ImageEncoder.from_description(EncoderDescription(**manifest.encoder))  # what captions a new photo

    np.testing.assert_allclose(found["turned.jpg"]["boxes"][0], [[0, 0, 1, 1], [0, 0, 0.25, 0.25], [0.5, 0, 1, 0.5]])
    cells = encoder.backbone(load_photo(photos / "turned.jpg", 224)[None].astype("f"))[0].numpy()[0]
    np.testing.assert_allclose(
        found["turned.jpg"]["regions"][0, 1:], [cells[0, 0], cells[:2, 2:].mean((0, 1))], atol=3e-3
    )
    assert found["train1.png"]["mask"].shape == (1, 1)
    (detected,) = encoder(load_photo(photos / "train3.png", 224)[None])
    np.testing.assert_array_equal(found["train3.png"]["boxes"][0], detected.boxes)
    with pytest.raises(InputError, match="--overwrite"):
        prepare(boxes | {"turned": [[0, 0, 50, 26]]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"dog.jpg": [[0, 0', "not JSON"),
        ("[]", "does not map"),
        ('{"cow.jpg": []}', "names no captioned photo"),
        ('{"cat.jpg": []}', "could be a/cat.jpg, b/cat.jpg"),
        ('{"dog.jpg": [], "dog.jpg": []}', "twice"),
        ('{"dog.jpg": [0, 0, 9, 9]}', "not a list of boxes"),
        ('{"dog.jpg": [[0, 0, 9, NaN]]}', "not a list of boxes"),
        ('{"dog.jpg": [[0, 0, 9, "9"]]}', "not a list of boxes"),
        ('{"dog.jpg": [[50, 0, 9, 9]]}', "empty box"),
        ('{"dog.jpg": [[0, 0, 0.5, 1]]}', "Give pixels"),
        ('{"dog.jpg": [[0, 0, 9, 9], [0, 0, 8, 8]]}', "Raise --most-boxes"),
    ],
)
def test_a_bad_file_is_told(tmp_path, text, message):
    (tmp_path / "boxes.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_boxes(tmp_path / "boxes.json", [Caption(name, "x") for name in ("dog.jpg", "a/cat.jpg", "b/cat.jpg")], 1)


def test_a_grid_takes_no_boxes():
    with pytest.raises(InputError, match="--regions boxes"):
        keras_vscap.prepare("captions.csv", "photos", "data", boxes="boxes.json")
