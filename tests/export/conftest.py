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


@pytest.fixture(scope="session")
def site(model, photos, tmp_path_factory):
    """A web export, in a sub-folder of what a server would serve."""
    folder = tmp_path_factory.mktemp("www") / "my sites/captions"
    model.export(folder, "web", check=photos[:2], beam=2)
    return folder
