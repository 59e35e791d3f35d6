"""The papers' experiments on COCO. Run it again to carry on after an interruption.

python scripts/experiments/ablations.py RUNS [--all DATA] [--few DATA] [--boxes DATA] [--resnet DATA] [--only NAME ...]

Prints a table of scores. Each row is compared, image by image and over its seeds, with the row that it varies.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple, get_args

import keras
import numpy as np

import keras_vscap
from keras_vscap.cells.merges import MergeName
from keras_vscap.metrics import Scorer
from keras_vscap.metrics.report import Interval

XE = {"epochs": 4, "batch_size": 64}
FEW = {"epochs": 2}
CRUR = FEW | {"model": "crur"}
RESNET = {"epochs": 5, "whole_photo": False}
RESNET_CRUR = RESNET | {"model": "crur"}
SCST = {"objective": "scst", "epochs": 1, "samples": 5}
PAPERS_SCST = SCST | {"temperature": 1.0, "baseline": "greedy", "learning_rate": 5e-5, "keep": "last"}
RESAMPLES = 2000


class Experiment(NamedTuple):
    settings: dict
    against: str | None = None
    seeds: int = 1
    data: str = "all"
    init: str | None = None


CRUR_VARIANTS = {
    **{unit: {"unit": unit} for unit in ("rnn", "gru")},
    "open": {"closed": False},
    **{merge: {"merge": merge} for merge in get_args(MergeName) if merge != "tensor"},
    "random-roles": {"hadamard_roles": False},
    "deep": {"decoder": "deep"},
    **{f"{feedback}-feedback": {"feedback": feedback} for feedback in ("mlp", "memory", "tags")},
    "crur-paper": {"preset": "paper"},
    "hadamard": {"model": "hadamard"},
}
EXPERIMENTS = {
    "vs-lstm": Experiment(XE, seeds=3),
    "no-semantic-cell": Experiment(XE | {"semantic_cell": False}, "vs-lstm", seeds=3),
    "vs-crur": Experiment(XE | {"model": "vs-crur"}, "vs-lstm", seeds=3),
    "paper": Experiment({"preset": "paper", "epochs": 4, "sampling_every": 1}, "vs-lstm"),
    "scst": Experiment(SCST, "vs-lstm", init="vs-lstm"),
    "papers-scst": Experiment(PAPERS_SCST, "vs-lstm", init="vs-lstm"),
    **{
        swapped: Experiment(PAPERS_SCST | {"gamma": 0.5, "swapped": swapped}, "papers-scst", init="vs-lstm")
        for swapped in ("trained", "skipped", "fed")
    },
    "no-gate": Experiment(RESNET | {"attribute_gate": False}, data="resnet"),
    "resnet-crur": Experiment(RESNET_CRUR, "no-gate", data="resnet"),
    "raw": Experiment(RESNET_CRUR | {"normalization": "none"}, "resnet-crur", data="resnet"),
    "own-mean": Experiment(RESNET_CRUR | {"normalization": "image"}, "raw", data="resnet"),
    "grid": Experiment(FEW, data="few"),
    "boxes": Experiment(FEW, "grid", data="boxes"),
    "no-visual-cell": Experiment(FEW | {"visual_cell": False}, "grid", data="few"),
    "few-vs-crur": Experiment(FEW | {"model": "vs-crur"}, "grid", data="few"),
    "whole-paper": Experiment({"preset": "paper"}, "grid", data="few"),
    "crur": Experiment(CRUR, "grid", data="few"),
    **{name: Experiment(CRUR | settings, "crur", data="few") for name, settings in CRUR_VARIANTS.items()},
}


def trained(name, seed, arguments):
    experiment, run = EXPERIMENTS[name], arguments.runs / f"{name}-{seed}"
    if not (run / "summary.json").exists():
        init = experiment.init and trained(experiment.init, seed, arguments)
        keras_vscap.train(getattr(arguments, experiment.data), run, seed=seed, init=init, **experiment.settings)
        keras.backend.clear_session()
    return run


def captions_of(run, data, split):
    kept = run.with_name(f"{run.name}-{split}.json")
    if not kept.exists():
        model = keras.saving.load_model(run / "model.keras")
        kept.write_text(json.dumps(model.caption_split(keras_vscap.CaptionDataset(data).manifest, split)))
    return json.loads(kept.read_bytes())


def difference(ours, theirs):
    """Over the seeds that both have. The interval resamples the photos, and not the seeds."""
    pairs = list(zip(ours, theirs, strict=False))
    gap = np.mean([own.total() - other.total() for own, other in pairs])
    gaps = np.mean([own.resampled(RESAMPLES, 0) - other.resampled(RESAMPLES, 0) for own, other in pairs], axis=0)
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(gap, *Interval.around(gaps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    for name in ("--all", "--few", "--boxes", "--resnet"):
        parser.add_argument(name, type=Path, metavar="DATA")
    parser.add_argument("--split", default="val")
    parser.add_argument("--seeds", type=int, default=3, help="at most")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), metavar="NAME")
    arguments, ciders = parser.parse_args(), {}
    print("| Run | BLEU-4 | CIDEr | Each seed's | Against | Difference | Words used | Epoch kept |")
    for name in arguments.only:
        experiment = EXPERIMENTS[name]
        if not (data := getattr(arguments, experiment.data)):
            continue
        scorer = Scorer(keras_vscap.CaptionDataset(data).references(arguments.split))
        runs = [trained(name, seed, arguments) for seed in range(min(experiment.seeds, arguments.seeds))]
        reports = [scorer.score(captions_of(run, data, arguments.split)) for run in runs]
        ciders[name] = [report.measures["CIDEr"] for report in reports]
        cells = [f"{np.mean([report.scores[metric] for report in reports]):.1f}" for metric in ("BLEU-4", "CIDEr")]
        cells += [", ".join(f"{report.scores['CIDEr']:.1f}" for report in reports), experiment.against or ""]
        cells += [difference(ciders[name], ciders[experiment.against]) if experiment.against in ciders else ""]
        cells += [f"{np.mean([report.diversity().words_used for report in reports]):.0f}"]
        cells += [", ".join(str(json.loads((run / "summary.json").read_bytes())["epoch"]) for run in runs)]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
