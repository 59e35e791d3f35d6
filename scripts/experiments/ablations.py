"""The papers' experiments on COCO. Run it again to carry on after an interruption.

python scripts/experiments/ablations.py RUNS --grid DATA [--resnet DATA] [--boxes DATA] [--only NAME ...]

Prints a table of scores. Each row is compared, image by image and over its seeds, with the row that it varies.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

import keras_vscap
from keras_vscap.metrics import Scorer

XE = {"epochs": 4, "batch_size": 64}
CRUR = XE | {"model": "crur"}
RESNET = CRUR | {"epochs": 8, "batch_size": 32, "whole_photo": False}
SCST = {"objective": "scst", "epochs": 1, "samples": 5}
PAPERS_SCST = SCST | {"temperature": 1.0, "baseline": "greedy"}
RESAMPLES = 2000


class Experiment(NamedTuple):
    settings: dict
    against: str | None = None
    seeds: int = 1
    data: str = "grid"


EXPERIMENTS = {
    "vs-lstm": Experiment(XE, seeds=3),
    "no-semantic-cell": Experiment(XE | {"semantic_cell": False}, "vs-lstm", seeds=3),
    "vs-crur": Experiment(XE | {"model": "vs-crur"}, "vs-lstm", seeds=3),
    "no-visual-cell": Experiment(XE | {"visual_cell": False}, "vs-lstm"),
    "boxes": Experiment(XE, "vs-lstm", data="boxes"),
    "paper": Experiment({"preset": "paper", "epochs": 4, "sampling_every": 1}, "vs-lstm"),
    "scst": Experiment(SCST, "vs-lstm"),
    "papers-scst": Experiment(PAPERS_SCST, "scst"),
    **{
        f"gamma-{swapped}": Experiment(PAPERS_SCST | {"gamma": 0.5, "swapped": swapped}, "papers-scst")
        for swapped in ("trained", "skipped", "fed")
    },
    "crur": Experiment(CRUR, "vs-lstm"),
    **{unit: Experiment(CRUR | {"unit": unit}, "crur") for unit in ("rnn", "gru")},
    "open": Experiment(CRUR | {"closed": False}, "crur"),
    "deep": Experiment(CRUR | {"decoder": "deep"}, "crur"),
    "linear-merge": Experiment(CRUR | {"merge": "linear", "structure_size": 20}, "crur"),
    **{f"feedback-{kind}": Experiment(CRUR | {"feedback": kind}, "crur") for kind in ("mlp", "memory")},
    "hadamard": Experiment(XE | {"model": "hadamard"}, "crur"),
    "hadamard-direct": Experiment(XE | {"model": "hadamard", "snap": False}, "hadamard"),
    "raw": Experiment(RESNET | {"normalization": "none"}, data="resnet"),
    "own-mean": Experiment(RESNET | {"normalization": "image"}, "raw", data="resnet"),
    "dataset-mean": Experiment(RESNET, "raw", data="resnet"),
}


def captions_of(name, seed, arguments):
    experiment, run = EXPERIMENTS[name], arguments.runs / f"{name}-{seed}"
    data, kept = getattr(arguments, experiment.data), arguments.runs / f"{name}-{seed}-{arguments.split}.json"
    if not (run / "summary.json").exists():
        start = {"init": arguments.runs / f"vs-lstm-{seed}"} if "objective" in experiment.settings else {}
        keras_vscap.train(data, run, seed=seed, **start, **experiment.settings)
    if not kept.exists():
        model = keras.saving.load_model(run / "model.keras")
        kept.write_text(json.dumps(model.caption_split(keras_vscap.CaptionDataset(data).manifest, arguments.split)))
        keras.backend.clear_session()
    return json.loads(kept.read_bytes())


def with_interval(by_image):
    """From resampling the photos, so it leaves out the variation between seeds."""
    means = np.random.default_rng(0).choice(by_image, (RESAMPLES, len(by_image))).mean(axis=1)
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(by_image.mean(), *np.percentile(means, [2.5, 97.5]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    for name in ("--grid", "--resnet", "--boxes"):
        parser.add_argument(name, type=Path, metavar="DATA")
    parser.add_argument("--split", default="val")
    parser.add_argument("--seeds", type=int, default=3, help="at most")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), metavar="NAME")
    arguments, by_image = parser.parse_args(), {}
    print("| Run | BLEU-4 | CIDEr | Each seed's | Against | Difference | Words used |")
    for name in arguments.only:
        experiment = EXPERIMENTS[name]
        if not (data := getattr(arguments, experiment.data)):
            continue
        scorer = Scorer(keras_vscap.CaptionDataset(data).references(arguments.split))
        seeds = range(min(experiment.seeds, arguments.seeds))
        reports = [scorer.score(captions_of(name, seed, arguments)) for seed in seeds]
        by_image[name] = np.mean([report.measures["CIDEr"].per_image() for report in reports], axis=0)
        cells = [f"{np.mean([report.scores[metric] for report in reports]):.1f}" for metric in ("BLEU-4", "CIDEr")]
        cells += [", ".join(f"{report.scores['CIDEr']:.1f}" for report in reports), experiment.against or ""]
        cells += [
            with_interval(by_image[name] - by_image[experiment.against]) if experiment.against in by_image else ""
        ]
        cells += [f"{np.mean([report.diversity().words_used for report in reports]):.0f}"]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
