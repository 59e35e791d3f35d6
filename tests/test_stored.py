"""Files in each released format still open, whole. Add a folder for each new version, and never rewrite one."""

import json
from pathlib import Path

import numpy as np

import keras_vscap

STORED = Path(__file__).with_name("stored")


def test_version_1():
    expected = json.loads((STORED / "1/expected.json").read_bytes())
    model = keras_vscap.load_model(STORED / "1/model.keras")
    data = keras_vscap.CaptionDataset(STORED / "1/data", schema=model.schema)
    assert data.references("train") == expected["references"]
    assert model.caption_split(data.manifest, "train") == expected["captions"]
    batch = next(iter(data.features("train")))
    np.testing.assert_allclose(batch["regions"][:, 1:], expected["regions"], atol=1e-3)
