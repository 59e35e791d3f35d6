"""Brings a stored model's configuration to today's format. No weight has moved. Loads without TensorFlow."""

from typing import Any

from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.token_list import TokenList
from tfrecords_tools.errors import InputError

Config = dict[str, Any]

FORMAT_VERSION = 3

# What the code held when format 2 was written. Never change these.
FORMAT_2_CONSTANTS = {
    "least_detected": 1e-5,
    "most_detected": 0.99,
    "most_evidence": 8.0,
    "certain": 16.0,
    "ruled_out": -200.0,
    "attribute_gain": 3.0,
    "known_input": 8.0,
    "whole_photo_share": 0.25,
    "tied_input_spread": 0.75,
    "first_state_noise": 0.001,
    "first_state_seed": 0,
    "compound_words": 14,
    "ban_deposit": 30,
    "fit_weight": 0.5,
    "going_on_weight": 3.0,
    "least_word_chance": 1e-3,
    "unknown_word_factor": 0.5,
    "least_keyword_chance": 0.5,
}
FORMAT_2_CALIBRATION = {"domains": [], "slope": 1.3, "bias": 3.4, "level": None, "steepness": 12.0}


def migrate(config: Config) -> Config:
    if config["format_version"] > FORMAT_VERSION:
        raise InputError(f"The model has format {config['format_version']}, which is too new. Upgrade keras-vscap.")
    if config["format_version"] == 1:
        config = _from_format_1(config)
    if config["format_version"] == 2:
        config = _from_format_2(config)
    return config


def _from_format_1(config: Config) -> Config:
    """Every token was a whole word, with its key before it."""
    vocabulary = dict(config["schema"]["vocabulary"])
    vocabulary["tokens"] = [[word[1], word[2], True, *word[3:]] for word in vocabulary.pop("words")]
    schema = config["schema"] | {"vocabulary": vocabulary}
    return config | {"format_version": 2, "schema": schema, "seen_photos": ""}


def _from_format_2(config: Config) -> Config:
    """The attributes could be left unstated, as the most frequent content words."""
    schema = config["schema"] | {"constants": FORMAT_2_CONSTANTS, "names": ""}
    if not schema["attributes"]:
        vocabulary = TokenList.from_config(schema["vocabulary"])
        schema["attributes"] = attribute_words(vocabulary, config["settings"]["attributes"])
    calibration = FORMAT_2_CALIBRATION | config.get("calibration", {})
    return config | {"format_version": 3, "schema": schema, "calibration": calibration}
