"""Processor time and peak memory of `prepare` and one epoch of `train`, on Flickr8k and on ten copies of it.

python -m scripts.benchmarks.scale FLICKR8K_FOLDER

The backbone and the model are tiny, so that anything which grows with the data stands out.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.backbones import write_backbone
from tfrecords_tools.captions import read_captions

TINY = ["hidden_size=16", "embedding_size=16", "region_size=16", "attention_size=8", "attributes=100", "max_words=500"]


def measure(*arguments):
    process = subprocess.Popen([sys.executable, "-m", "keras_vscap.cli", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def main(source):
    rows = read_captions(source / "Flickr8k.token.txt").captions
    rows = [row for row in rows if (source / "images" / row.image).exists()]
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for copy in range(copies):
                (folder / str(copy)).symlink_to(source.resolve() / "images")
            with (folder / "captions.csv").open("w", newline="") as file:
                copied = ((f"{copy}/{row.image}", row.text) for copy in range(copies) for row in rows)
                csv.writer(file).writerows([("image", "caption"), *copied])
            options = ["--images", folder, "--out", folder / "data", "--backbone", write_backbone(folder / "tiny")]
            prepare = measure("prepare", folder / "captions.csv", *options)
            train = measure("train", folder / "data", "--out", folder / "run", "--epochs", 1, "--set", *TINY)
            print(f"{copies} × Flickr8k: prepare {prepare}; train {train}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
