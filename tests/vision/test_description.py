import json

import pytest

from keras_vscap.runtime.model_file import SHIPPED, read_config
from keras_vscap.vision.description import EncoderDescription

FROM_FOLDERS = {
    "backbone": "/weights/dino",
    "revision": None,
    "detector": "/weights/detr",
    "detector_revision": None,
    "checksum": "abc",
    "image_size": 224,
    "preprocessing": "squashed",
    "regions": {"kind": "boxes", "most": 4},
    "feature_size": 8,
    "identity": "def",
}
IMPORTED = {"backbone": "mine", "regions": {"kind": "imported", "most": 2}, "feature_size": 3, "identity": "ghi"}


@pytest.mark.parametrize("stored", [FROM_FOLDERS, IMPORTED, read_config(SHIPPED["mobile"])[1]["schema"]["encoder"]])
def test_a_description_is_stored_as_it_was_read(stored):
    assert json.dumps(EncoderDescription.from_config(stored).get_config()) == json.dumps(stored)
