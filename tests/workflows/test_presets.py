"""`--preset paper` gives the VS-LSTM paper's model and recipe."""

import json
import math

from keras_vscap import VSLSTM, SemanticCell, VisualCell, load_model
from keras_vscap.layers.tied_output import TiedWords
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.workflows.train_config import PRESETS, CrossEntropyConfig


def test_the_preset_names_only_settings_that_exist():
    """A family passes over the preset's settings that it lacks, so a misspelt one would go unnoticed."""
    assert set(PRESETS["paper"]) <= {*VSLSTM.Settings.names(), *CrossEntropyConfig.names(), *TextSettings.names()}


def test_the_preset_reaches_the_model_and_yields_to_settings(vscap, data, tmp_path):
    small = {"hidden_size": 16, "embedding_size": 12, "attention_size": 8, "epochs": 1}
    settings = [f"{name}={value}" for name, value in small.items()]
    status, _, messages = vscap("train", data, "--out", tmp_path, "--preset", "paper", "--set", *settings)
    assert status == 0, messages

    recorded = json.loads((tmp_path / "settings.json").read_text())
    assert {name: recorded[name] for name in PRESETS["paper"]} == PRESETS["paper"] | small
    model = load_model(tmp_path)
    assert [(type(cell), cell.hidden_size) for cell in model.cells] == [(VisualCell, 16), (SemanticCell, 16)]
    assert model.embed_regions is None and model.from_whole_photo is None and not isinstance(model.to_words, TiedWords)
    assert (model.drop_features.rate, model.drop_output.rate) == (0, 0.5)

    (epoch,) = json.loads((tmp_path / "history.json").read_text())
    assert 0 < epoch["loss"] < math.log(len(model.schema.vocabulary))
