from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "flickr8k").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder
