"""The papers' experiments on Flickr8k, with small models. Run it again to carry on after an interruption.

python scripts/experiments/ablations.py GRID_DATA BOX_DATA RUNS

Prints a table of test scores. Each row is compared, image by image, with the row that it varies.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import keras

import keras_vscap
from keras_vscap.metrics import Scorer
from keras_vscap.workflows.train_config import PAPERS_PARTS

SCHEDULE = {"epochs": 2, "learning_rate": 5e-3, "embedding_size": 128, "hidden_size": 128}
VS_LSTM = SCHEDULE | PAPERS_PARTS | {"region_size": 128, "attention_size": 64}
CRUR = SCHEDULE | {"model": "crur", "context_size": 144}
SCST = {"objective": "scst", "epochs": 1, "learning_rate": 1e-3, "samples": 5, "batch_size": 32}


class Experiment(NamedTuple):
    settings: dict
    against: str | None = None  # SCST also starts from the `boxes` run
    data: str = "grid"


EXPERIMENTS = {
    "grid": Experiment(VS_LSTM),
    "boxes": Experiment(VS_LSTM, "grid", "boxes"),
    "no-visual-cell": Experiment(VS_LSTM | {"visual_cell": False}, "boxes", "boxes"),
    "no-semantic-cell": Experiment(VS_LSTM | {"semantic_cell": False}, "boxes", "boxes"),
    "scst": Experiment(SCST, "boxes", "boxes"),
    **{f"gamma-{gamma}": Experiment(SCST | {"gamma": gamma}, "scst", "boxes") for gamma in (0.1, 0.3, 0.5, 0.7, 0.9)},
    "crur": Experiment(CRUR, "grid"),
    "rnn": Experiment(CRUR | {"unit": "rnn"}, "crur"),
    "gru": Experiment(CRUR | {"unit": "gru"}, "crur"),
    "open": Experiment(CRUR | {"closed": False}, "crur"),
    "deep": Experiment(CRUR | {"decoder": "deep"}, "crur"),
    **{f"feedback-{kind}": Experiment(CRUR | {"feedback": kind}, "crur") for kind in ("mlp", "memory", "tags")},
    "own-mean": Experiment(CRUR | {"normalization": "image"}, "crur"),
    "hadamard": Experiment({"model": "hadamard", "epochs": 2}, "crur"),
    "hadamard-direct": Experiment({"model": "hadamard", "epochs": 2, "snap": False}, "hadamard"),
}


def captions_of(name, data, runs):
    experiment, kept = EXPERIMENTS[name], runs / f"{name}.json"
    if not kept.exists():
        start = {"init": runs / "boxes"} if "objective" in experiment.settings else {}
        best = keras_vscap.train(data[experiment.data], runs / name, **start, **experiment.settings)
        report = keras_vscap.evaluate(runs / name, data[experiment.data], meteor=False)
        kept.write_text(json.dumps({"epoch": best["epoch"], "captions": report.results}))
        keras.backend.clear_session()
    return json.loads(kept.read_bytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grid", "boxes", "runs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), metavar="NAME")
    arguments = parser.parse_args()
    scorer, reports = Scorer(keras_vscap.CaptionDataset(arguments.grid).references("test")), {}
    print("| Run | BLEU-4 | CIDEr | 95% interval | Against | Difference | 95% interval | Words used | Kept epoch |")
    for name in arguments.only:
        run, against = captions_of(name, vars(arguments), arguments.runs), EXPERIMENTS[name].against
        report = reports[name] = scorer.score(run["captions"])
        cells = [name, f"{report.scores['BLEU-4']:.1f}", f"{report.scores['CIDEr']:.1f}"]
        cells += ["{:.1f} to {:.1f}".format(*report.intervals()["CIDEr"]), against or "", "", ""]
        if against in reports:
            gap = report.compare(reports[against])["CIDEr"]
            cells[-2:] = f"{gap.difference:+.1f}", f"{gap.low:+.1f} to {gap.high:+.1f}"
        print("|", " | ".join([*cells, str(report.diversity().words_used), str(run["epoch"])]), "|", flush=True)


if __name__ == "__main__":
    main()
