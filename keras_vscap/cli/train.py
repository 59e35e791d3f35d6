"""Train a captioner on prepared data sets."""

import argparse
import gc
import textwrap
from dataclasses import asdict

from keras_vscap.cli.console import tidy_console
from keras_vscap.cli.options import add_backbone_argument
from keras_vscap.runtime.model_file import RUN_MODEL
from keras_vscap.utils.settings import Settings
from keras_vscap.workflows.train_config import CONFIGS, PRESETS
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import as_path
from tfrecords_tools.manifest import Manifest

OWN_OPTIONS = ("weights", "model", "objective", "init", "preset", "backbone", "overwrite")
SHORTCUTS = ("epochs", "seed", "gamma")
GC_THRESHOLD = 100_000  # at the usual 700, importing and tracing spend seconds on looking for garbage


class _Help(argparse.Action):
    """Adds the settings to the help. The families' need TensorFlow, so they are listed only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        with tidy_console():
            from keras_vscap.models import FAMILIES
            from keras_vscap.text.vocabulary import TextSettings

        groups: dict[str, type[Settings]] = {f"--objective {name}": config for name, config in CONFIGS.items()}
        groups |= {"the text": TextSettings}
        groups |= {f"--model {name}": family.Settings for name, family in FAMILIES.items()}
        print(parser.format_help(), "settings and their defaults (the manual has their meanings):", sep="\n")
        for name, group in groups.items():
            pairs = " ".join(f"{key}={value}".lower() for key, value in asdict(group()).items())
            print(f"  for {name}:", textwrap.indent(textwrap.fill(pairs), "    "), sep="\n")
        print("  with --init: rehearse=auto, and epochs and learning_rate follow the data")
        print("  for a new model's embedding:\n    word_vectors=FILE")
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help="show this help and the settings, and exit")
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="a folder that `vscap prepare` wrote, or several to mix"
    )
    parser.add_argument("--out", required=True, metavar="RUN", help="the folder to write, or to resume")
    parser.add_argument(
        "--weights", nargs="+", type=float, metavar="W", help="for each DATA, how many times an epoch goes through it"
    )
    parser.add_argument("--model", metavar="NAME", help="vs-lstm (default), crur, vs-crur or hadamard")
    parser.add_argument("--objective", choices=CONFIGS, default="xe", help="cross-entropy (default), or self-critical")
    parser.add_argument("--init", metavar="MODEL", help="fine-tune or refine this model")
    parser.add_argument("--preset", choices=PRESETS, help="start from the settings of the model's paper")
    add_backbone_argument(parser)
    parser.add_argument("--epochs", type=int, metavar="N", help="passes over the training photos")
    parser.add_argument("--seed", type=int, metavar="N", help="of the run's random numbers (0)")
    parser.add_argument("--gamma", type=float, metavar="G", help="state perturbation, for SCST")
    parser.add_argument(
        "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", dest="settings", help="the settings below"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the run that is at --out")


def run(arguments: argparse.Namespace) -> None:
    settings = {}
    for setting in arguments.settings:
        key, equals, value = setting.partition("=")
        key = key.strip().replace("-", "_")
        if not equals or key in (*OWN_OPTIONS, "data", "out", "strategy"):
            raise InputError(f"--set takes a setting as KEY=VALUE, not {setting!r}.")
        settings[key] = value
    settings |= {name: value for name in SHORTCUTS if (value := getattr(arguments, name)) is not None}
    for folder in arguments.data:
        Manifest.read(folder)  # a wrong one is reported before TensorFlow loads
    gc.set_threshold(GC_THRESHOLD)
    from keras_vscap.workflows.baselines import described
    from keras_vscap.workflows.training import train

    best = train(arguments.data, arguments.out, **{name: getattr(arguments, name) for name in OWN_OPTIONS}, **settings)
    kept = f"epoch {best['epoch']}" if best["epoch"] else "no gain, so it is the start model"
    score = f", validation CIDEr {best['val_CIDEr']:.1f}" if "val_CIDEr" in best else ""
    rivals = f", against {described(best['baselines'])}" if best.get("baselines") else ""
    print(f"{as_path(arguments.out) / RUN_MODEL}: {kept}{score}{rivals}")
