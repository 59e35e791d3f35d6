import pytest

import keras_vscap


@pytest.fixture(scope="session")
def model(run):
    return keras_vscap.load_model(run)


@pytest.fixture(scope="session")
def photos(pictures):
    return sorted((pictures / "photos").glob("test*.png"))


@pytest.fixture(scope="session")
def served(model, tmp_path_factory):
    """The base folder of a SavedModel."""
    base = tmp_path_factory.mktemp("serving") / "captioner"
    model.export(base, "savedmodel")
    return base
