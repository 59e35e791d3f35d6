"""The cells' tests once more, on another backend."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
ON_JAX = {"cwd": FOLDER.parents[1], "env": os.environ | {"KERAS_BACKEND": "jax"}, "capture_output": True, "text": True}


@pytest.mark.slow
def test_the_cells_pass_their_tests_on_jax_without_tensorflow():
    code = "import sys, pytest; sys.modules['tensorflow'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    files = [FOLDER / f"test_{name}.py" for name in ("vs_lstm_cells", "coupled", "in_any_model")]
    # JAX compiles each shape anew, so a sample stands for the coupled cell's 42 forms.
    chosen = "not (example or save or its_equations) or gru-True-tensor or lstm-True-weighted or rnn-False-concat"
    done = subprocess.run([sys.executable, "-c", code, "-n0", "-q", "--noconftest", *files, "-k", chosen], **ON_JAX)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_captioner_says_that_it_needs_tensorflow():
    done = subprocess.run([sys.executable, "-c", "from keras_vscap import VSLSTM"], **ON_JAX)
    assert "need the TensorFlow backend, not jax. Set KERAS_BACKEND=tensorflow" in done.stderr.splitlines()[-1]
