"""`summary()` works for every family, and names its layers."""

import re

import pytest

from keras_vscap.models import FAMILIES
from tests.toys import toy_model


@pytest.mark.parametrize("family", FAMILIES.values())
@pytest.mark.parametrize("expand_nested", [False, True])
def test_the_summary_lists_the_layers_by_name(family, expand_nested, capsys):
    model = toy_model(family)
    model.summary(line_length=200, expand_nested=expand_nested)
    summary = capsys.readouterr().out
    assert "attribute_detector" in summary and f"Total params: {model.count_params():,}" in summary
    assert not re.findall(r"dense_\d+", summary)
