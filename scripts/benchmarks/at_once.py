"""What a user waits for: `caption`, `prepare` and a large `score`. It takes two minutes or so. Use a quiet machine.

python -m scripts.benchmarks.at_once PHOTO_FOLDER CAPTION_FILE [--only PART ...]

The folder needs 300 photos. The references are the file's captions, each with one word changed.
The caches start empty, so `default`'s image tower is downloaded.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tfrecords_tools.captions import read_captions
from tfrecords_tools.photos import find_photos

FEW, MANY = 20, 300  # photos; the difference leaves out the start
IMAGES, REFERENCES = 80_000, 5


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.processor_seconds:.2f} s of processor time), {self.megabytes:,.0f} MB"


def vscap(*arguments, repeats=1):
    """The median of the runs."""
    costs = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-m", "keras_vscap.cli", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        costs.append(Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return sorted(costs)[repeats // 2]


def for_each_photo(few, many):
    wall, processor = (1000 * (many[part] - few[part]) / (MANY - FEW) for part in (0, 1))
    return f"{wall:.1f} ms ({processor:.1f} ms of processor time)"


def captioning(arguments, model):
    example = ["caption", "--example", "--model", model]
    yield f"`{model}`, first use", vscap(*example)
    downloads = [path for path in (arguments.scratch / "hub").rglob("*") if path.is_file() and not path.is_symlink()]
    yield "Downloaded so far", f"{sum(path.stat().st_size for path in downloads) / 1e6:.0f} MB"
    yield f"`{model}`, later", vscap(*example, repeats=5)
    yield f"`{model}`, a new option", vscap(*example, "--ban", "table")
    few, many = (vscap("caption", *arguments.photos[:count], "--model", model) for count in (FEW, MANY))
    yield f"`{model}`, for each photo", for_each_photo(few, many)


def preparing(arguments):
    def prepare(count):
        captions, out = arguments.scratch / "captions.json", arguments.scratch / f"data{count}"
        names = [str(photo.relative_to(arguments.folder)) for photo in arguments.photos[:count]]
        captions.write_text(json.dumps([{"image": name, "caption": "A photo", "split": "train"} for name in names]))
        options = ["--backbone", "default", "--precision", "int8", "--val-size", 0, "--test-size", 0]
        return vscap("prepare", captions, "--images", arguments.folder, "--out", out, *options)

    vscap("caption", "--example")  # fills the caches
    yield "`prepare` with SigLIP, for each photo", for_each_photo(prepare(FEW), prepare(MANY))


def scoring(arguments):
    results, references = arguments.scratch / "results.json", arguments.scratch / "references.json"
    write_scoring_files(arguments.captions, results, references)
    yield f"`score` on {IMAGES * REFERENCES:,} references", vscap("score", results, references, "--no-meteor")


def write_scoring_files(source, results, references):
    """In COCO's formats."""
    by_image, draw = defaultdict(list), random.Random(0)
    for caption in read_captions(source).captions:
        by_image[caption.image].append(caption.text.split())
    groups = list(by_image.values())
    vocabulary = [word for group in groups for word in group[0]]

    def row(image, number):
        group = groups[image % len(groups)]
        words = group[number % len(group)].copy()
        words[draw.randrange(len(words))] = draw.choice(vocabulary)
        return {"image_id": image, "caption": " ".join(words)}

    images = [{"id": image, "file_name": f"{image:012}.jpg"} for image in range(IMAGES)]
    annotations = [row(image, number) for image in range(IMAGES) for number in range(REFERENCES)]
    references.write_text(json.dumps({"images": images, "annotations": annotations}))
    results.write_text(json.dumps([row(image, 0) for image in range(IMAGES)]))


PARTS = {
    "mobile": lambda arguments: captioning(arguments, "mobile"),
    "default": lambda arguments: captioning(arguments, "default"),
    "prepare": preparing,
    "score": scoring,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("captions", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    arguments.photos = find_photos([arguments.folder])[:MANY]
    if len(arguments.photos) < MANY:
        parser.error(f"{arguments.folder} has fewer than {MANY} photos")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.scratch = Path(scratch)
        os.environ.update(HF_HUB_CACHE=f"{scratch}/hub", VSCAP_CACHE=f"{scratch}/cache")
        for part in arguments.only:
            for work, cost in PARTS[part](arguments):
                print(f"| {work} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
