"""The `vscap` commands, from their start to their end."""

import json
import os
import re
import statistics
import subprocess
import sys
import termios
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from keras_vscap import Scorer
from scripts.benchmarks.generated import generated_captions, generated_dataset
from scripts.benchmarks.steps import PEER_SIZES
from scripts.benchmarks.timing import Row, median_ms
from tfrecords_tools.captions import read_captions

VSCAP = Path(sys.executable).with_name("vscap")
LISTS = {"train": "train", "val": "dev", "test": "test"}
PEERS_BEST = 55.6  # its greedy CIDEr on the validation split, after 7 epochs
EPOCHS = 5  # of our schedule, which is stopped once it passes that


def vscap(*arguments):
    """Runs a command, and returns its seconds."""
    started = time.perf_counter()
    subprocess.run([VSCAP, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def watch(*arguments):
    """Runs a command on a terminal. Yields the seconds so far, what it has just shown, and its process number."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    started = time.perf_counter()
    with subprocess.Popen([VSCAP, *map(str, arguments)], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            with suppress(OSError):  # the terminal closes with the command
                while shown := os.read(screen, 4096):
                    yield time.perf_counter() - started, shown.decode(errors="replace"), process.pid
        finally:
            process.kill()


def steps_done(shown):
    return max(map(int, re.findall(r"Training:.*?\| (\d+)/", shown)), default=0)


def scoring_files(arguments, images):
    """Each photo's first caption is the result, and its others are the references."""
    captions = defaultdict(list)
    for row in read_captions(arguments.flickr8k / "Flickr8k.token.txt").captions[: 5 * images]:
        captions[row.image].append(row.text)
    paths = [arguments.scratch / name for name in ("results.json", "references.json")]
    for path, part in zip(paths, (slice(1), slice(1, None)), strict=True):
        rows = [{"image": image, "caption": text} for image, texts in captions.items() for text in texts[part]]
        path.write_text(json.dumps(rows))
    return captions, paths


def start_up(arguments):
    _, paths = scoring_files(arguments, 20)
    yield Row("`vscap --help`", median_ms(lambda: vscap("--help"), 5))
    yield Row("`vscap inspect`, 80 captions", median_ms(lambda: vscap("inspect", paths[1]), 5))
    large = arguments.flickr8k / "Flickr8k.token.txt"
    yield Row("`vscap inspect`, 40,460 captions", median_ms(lambda: vscap("inspect", large), 3))
    yield Row("`vscap score`, 20 captions", median_ms(lambda: vscap("score", *paths, "--no-meteor"), 5))


def scoring(arguments):
    captions, paths = scoring_files(arguments, 5000)
    results, references = ({image: texts[part] for image, texts in captions.items()} for part in (0, slice(1, None)))

    def pycocoevalcap():
        wrapped = (
            {image: [{"caption": text} for text in texts[part]] for image, texts in captions.items()}
            for part in (slice(1, None), slice(1))
        )
        theirs, ours = map(PTBTokenizer().tokenize, wrapped)
        return Bleu(4).compute_score(theirs, ours, 0), [kind().compute_score(theirs, ours) for kind in (Rouge, Cider)]

    peer = median_ms(pycocoevalcap, 1)
    yield Row("Scoring 5,000 captions", median_ms(lambda: Scorer(references).score(results).scores, 3), peer=peer)
    yield Row("The same by `vscap score`", median_ms(lambda: vscap("score", *paths, "--no-meteor"), 3), peer=peer)


def preparing(arguments):
    source, out = arguments.flickr8k, arguments.scratch / "flickr8k"
    lists = [f"--{split}-list={source}/Flickr_8k.{name}Images.txt" for split, name in LISTS.items()]
    seconds = vscap("prepare", source / "Flickr8k.token.txt", "--images", source / "images", "--out", out, *lists)
    yield Row("`prepare`, for each photo", seconds / 8, note=" of Flickr8k")
    few = scoring_files(arguments, 100)[1][1]
    seconds = vscap("prepare", few, "--images", source / "images", "--out", arguments.scratch / "few")
    yield Row("`prepare`, for each photo", seconds * 10, note=" of 100")


def training(arguments):
    peers = [f"{name}={size}" for name, size in (PEER_SIZES | {"batch_size": 20}).items()]
    for note, settings in {"": peers, ", default size": ["seed=0"]}.items():
        run, first_step = arguments.scratch / f"run{len(settings)}", None
        for seconds, shown, _ in watch("train", arguments.data, "--out", run, "--epochs", EPOCHS, "--set", *settings):
            if first_step is None and steps_done(shown):
                yield Row("From `vscap train` to its first step", first_step := seconds, "s", note)
            if (found := re.search(r"val_CIDEr ([\d.]+)", shown)) and float(found[1]) >= PEERS_BEST:
                yield Row("To the peer's best validation CIDEr", seconds, "s", f"{note} (ours is {found[1]})")
                break
        epochs = json.loads((run / "history.json").read_bytes())[1:]  # the first one also builds the graphs
        yield Row("XE epoch on Flickr8k", statistics.median(epoch["seconds"] for epoch in epochs), "s", note)


def training_at_coco_size(arguments):
    data, first_step = arguments.scratch / "coco", None
    generated_dataset(data, generated_captions(114_000), size=16)
    for seconds, shown, process in watch("train", data, "--out", arguments.scratch / "coco-run"):
        if first_step is None and steps_done(shown):
            yield Row("To the first step, 114,000 images and 570,000 captions", first_step := seconds, "s")
        if steps_done(shown) >= 200:
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]
            yield Row("Its peak memory after 200 steps", int(peak) * 1024 / 1e6, "MB")
            return
