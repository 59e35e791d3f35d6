"""The private names of Keras and TensorFlow that the source relies on. Check each when either is upgraded."""

import ast
import importlib
import re
from collections import namedtuple
from pathlib import Path

import keras
import pytest
import tensorflow as tf

ROOT = Path(__file__).parents[1]
SOURCES = [path for package in ("keras_vscap", "tfrecords_tools") for path in (ROOT / package).rglob("*.py")]


def adam():
    optimizer = keras.optimizers.Adam()
    optimizer.build([keras.Variable([0.0])])
    return optimizer


# name: (what has it, why no public name will do)
ATTRIBUTES = {
    "_backend_update_step": (adam, "FusedAdam clips by all gradients' norm, and update_step sees only one"),
    "_clip_gradients": (adam, "Keras clips before replicas sum their gradients, and FusedAdam must clip after"),
    "_momentums": (adam, "The fused op updates Adam's moments in place"),
    "_velocities": (adam, "The fused op updates Adam's moments in place"),
    "_get_variable_index": (adam, "Finds a variable's moments"),
    "_moments": (keras.layers.BatchNormalization, "With a mask, synchronized=True takes each replica's statistics"),
    "_flatten_layers": (keras.layers.Layer, "Nothing public lists the layers inside a layer, which tuning needs"),
    "_maybe_symbolic_build": (keras.Model, "It fails under MultiWorkerMirroredStrategy, and has no switch"),
    "_in_multi_worker_mode": (
        lambda: tf.distribute.get_strategy().extended,
        "Keras reduces logs differently when this is true",
    ),
}
# module: why
MODULES = {"tensorflow.core.protobuf.saved_model_pb2": "Lists a SavedModel's ops before anything loads it"}


def nodes(path):
    return list(ast.walk(ast.parse(path.read_bytes())))


def private(names):
    return {name for name in names if re.match(r"_[a-z]|__internal__", name)}


def foreign_attributes():
    """Those that the source reads and never defines."""
    read, defined = set(), {*dir(namedtuple("Any", "")), "_exit"}  # these and os._exit are public
    for node in (node for path in SOURCES for node in nodes(path)):
        if isinstance(node, ast.Attribute):
            (read if isinstance(node.ctx, ast.Load) else defined).add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    return private(read - defined)


def overridden_methods():
    found = set()
    for path in SOURCES:
        if not re.search(r"^(import|from) (keras|tensorflow)\b", path.read_text("utf-8"), re.MULTILINE):
            continue
        module = importlib.import_module(
            ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        )
        for node in nodes(path):
            if isinstance(node, ast.ClassDef) and hasattr(module, node.name):
                bases = getattr(module, node.name).__mro__
                theirs = [base for base in bases if re.match(r"(keras|keras_hub|tensorflow)\.", base.__module__)]
                methods = {part.name for part in node.body if isinstance(part, ast.FunctionDef)}
                found |= methods & {name for base in theirs for name in vars(base)}
    return private(found)


def private_modules():
    imported = set()
    for node in (node for path in SOURCES for node in nodes(path)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {prefix + alias.name for alias in node.names}
    return {name for name in imported if re.match(r"(keras|keras_hub)\.src\b|tensorflow\.(python|core)\b", name)}


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_the_attribute_still_exists(name):
    owner, reason = ATTRIBUTES[name]
    assert hasattr(owner(), name), reason


@pytest.mark.parametrize("name", MODULES)
def test_the_module_still_exists(name):
    assert importlib.import_module(name), MODULES[name]


def test_the_source_uses_these_and_no_others():
    assert foreign_attributes() | overridden_methods() == set(ATTRIBUTES)
    assert private_modules() == set(MODULES)
