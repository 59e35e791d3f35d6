"""Imports run down the layers, and never in a circle."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [  # each may import only those after it
    "keras_vscap.cli",
    "keras_vscap.demo",
    "keras_vscap.workflows",
    "keras_vscap.explaining",
    "keras_vscap.models",
    "keras_vscap.export",
    "keras_vscap.training",
    "keras_vscap.runtime",
    "keras_vscap.decoding",
    "keras_vscap.metrics",
    "keras_vscap.data",
    "keras_vscap.vision",
    "keras_vscap.layers",
    "keras_vscap.cells",
    "keras_vscap.text",
    "keras_vscap.utils",
    "tfrecords_tools",
]
NEEDS_TENSORFLOW = "keras_vscap.models"  # importing it registers the models with Keras


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = [path for package in ("keras_vscap", "tfrecords_tools") for path in (ROOT / package).rglob("*.py")]
MODULES = {module_name(path): path for path in FILES}
PACKAGES = [name for name, path in MODULES.items() if path.name == "__init__.py"]


def imports_of(path):
    """Our own modules that a file imports anywhere: at its top, in a function, or for types only."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {member if member in MODULES else node.module for member in members}
    return found & MODULES.keys()


IMPORTS = {name: imports_of(path) for name, path in MODULES.items()}


def depth(module):
    """The lazy names of `keras_vscap` itself reach up to the demo, so only the command line is above them."""
    if module == "keras_vscap":
        return 0.5
    return next(number for number, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))


def test_every_module_is_in_a_layer():
    found = {".".join(name.split(".")[:2]) for name in MODULES if name.startswith("keras_vscap.")}
    assert found == set(LAYERS[:-1]) and found <= set(PACKAGES)


def test_imports_run_down_the_layers():
    pairs = [(module, imported) for module in IMPORTS for imported in IMPORTS[module]]
    assert len(pairs) > len(MODULES)
    assert not [f"{module} imports {imported}" for module, imported in pairs if depth(imported) < depth(module)]


def test_no_modules_import_each_other_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(MODULES)  # a circle is a CycleError


def test_packages_readers_and_runtimes_load_without_tensorflow():
    light = [name for name in PACKAGES if name != NEEDS_TENSORFLOW]
    light += [name for name in MODULES if name.startswith(("tfrecords_tools.captions.", "keras_vscap.runtime."))]
    program = "".join(f"import sys, {name}; assert 'tensorflow' not in sys.modules, {name!r}\n" for name in light)
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_training_does_not_wait_for_the_model_garden_to_load():
    program = "import sys, keras_vscap.workflows.training; assert 'official' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
