"""`--preset paper` gives a paper's model and recipe."""

import json
import math

import pytest

import keras_vscap
from keras_vscap import CRUR, VSLSTM, SelfCritical, SemanticCell, VisualCell, load_model
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.layers.tied_output import TiedWords
from keras_vscap.metrics.rewards import CiderD, Grounded, Unstocked
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.text.word_counts import WordCounts
from keras_vscap.workflows.starting_point import Mixture, trained_model
from keras_vscap.workflows.train_config import (
    CRUR_PAPER,
    VS_LSTM_PAPER,
    CrossEntropyConfig,
    FineTuningConfig,
    SelfCriticalConfig,
)
from keras_vscap.workflows.training import _objective


@pytest.mark.parametrize(("family", "preset"), [(VSLSTM, VS_LSTM_PAPER), (CRUR, CRUR_PAPER)])
def test_the_preset_names_only_settings_that_exist(family, preset):
    """A family passes over the preset's settings that it lacks, so a misspelt one would go unnoticed."""
    assert set(preset) <= {
        *family.Settings.field_names(),
        *CrossEntropyConfig.field_names(),
        *TextSettings.field_names(),
    }


def test_the_preset_reaches_the_model_and_yields_to_settings(vscap, data, tmp_path):
    small = {"hidden_size": 16, "embedding_size": 12, "attention_size": 8, "epochs": 1}
    settings = [f"{name}={value}" for name, value in small.items()]
    status, _, messages = vscap("train", data, "--out", tmp_path, "--preset", "paper", "--set", *settings)
    assert status == 0, messages

    recorded = json.loads((tmp_path / "settings.json").read_text())
    assert {name: recorded[name] for name in VS_LSTM_PAPER} == VS_LSTM_PAPER | small
    model = load_model(tmp_path)
    assert [(type(cell), cell.hidden_size) for cell in model.cells] == [(VisualCell, 16), (SemanticCell, 16)]
    assert model.embed_regions is None and model.from_whole_photo is None and not isinstance(model.to_words, TiedWords)
    assert (model.drop_features.rate, model.drop_output.rate) == (0, 0.5)

    (epoch,) = json.loads((tmp_path / "history.json").read_text())
    assert 0 < epoch["loss"] < math.log(len(model.schema.vocabulary))


def test_each_family_gets_its_own_papers_preset_or_none(vscap, data, tmp_path):
    command = ["train", data, "--out", tmp_path, "--preset", "paper", "--epochs", 1, "--model"]
    status, _, messages = vscap(*command, "vs-crur")
    assert status == 1 and "Only vs-lstm and crur" in messages
    assert vscap(*command, "crur", "--set", "context_size=16")[0] == 0
    settings = load_model(tmp_path).settings
    assert (settings.normalization, settings.product_dropout, settings.hidden_size) == ("image", 0.5, 256)


def test_scsts_settings_reach_its_objective(run, data):
    model = keras_vscap.load_model(run)
    batches = keras_vscap.CaptionDataset(data, schema=model.schema)
    objective = _objective(model, batches, SelfCriticalConfig(object_weight=0.7, stock_weight=0.2), steps=1)
    assert [(weight, type(part)) for weight, part in objective.reward.parts] == [
        (1, CiderD),
        (0.7, Grounded),
        (0.2, Unstocked),
    ]
    assert objective.samples == SelfCritical(objective.reward).samples


def test_a_style_may_be_called_auto_or_none():
    assert [DecodingOptions.of({"style": style}).style for style in ("auto", "None")] == ["auto", "None"]
    assert DecodingOptions.of({"max_length": "none"}).max_length is None


def test_fine_tuning_counts_the_words_once(run, data, monkeypatch):
    counted, count = [], WordCounts.of
    monkeypatch.setattr(WordCounts, "of", lambda *given, **options: counted.append(1) or count(*given, **options))
    trained_model(run / "model.keras", Mixture(data), FineTuningConfig(), {}, {})
    assert len(counted) == 1
