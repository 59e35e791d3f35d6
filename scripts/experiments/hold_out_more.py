"""Moves photos with five captions from training to validation and test, so that runs can be told apart.

python scripts/experiments/hold_out_more.py CAPTIONS.jsonl OUT.jsonl [--least-captions 4]
"""

import argparse
import json
import random
from pathlib import Path

SIZES = {"val": 800, "test": 1500}
REFERENCES = 5


def hold_out_more(photos):
    """Each photo has a `split` and a list of captions in `text`."""
    spare = [photo for photo in photos if photo["split"] == "train" and len(photo["text"]) >= REFERENCES]
    random.Random(0).shuffle(spare)
    for split, size in SIZES.items():
        for _ in range(size - sum(photo["split"] == split for photo in photos)):
            spare.pop()["split"] = split


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--least-captions", type=int, default=1, help="leave out photos with fewer")
    arguments = parser.parse_args()
    photos = [json.loads(line) for line in arguments.captions.read_text("utf-8").splitlines()]
    hold_out_more(photos)
    kept = [json.dumps(photo) + "\n" for photo in photos if len(photo["text"]) >= arguments.least_captions]
    arguments.out.write_text("".join(kept), "utf-8")


if __name__ == "__main__":
    main()
