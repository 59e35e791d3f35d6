"""Writes small files shaped like COCO's and Flickr30k's, to try their scripts: python scripts/toy_features.py FOLDER"""

import base64
import json
import sys
from pathlib import Path

import numpy as np

SIZE = 2048
ANIMALS = ("dog", "cat", "horse", "bird")
SPLITS = ("train", "train", "restval", "val", "test")


def tsv_row(image_id, vectors, boxes, width=640, height=480):
    encoded = [base64.b64encode(np.asarray(part, "<f4").tobytes()) for part in (boxes, vectors)]
    return b"\t".join([f"{image_id}\t{width}\t{height}\t{len(vectors)}".encode(), *encoded]) + b"\r\n"


def random_row(image_id, is_adaptive=False):
    """36 boxes, or 10 to 100. Half the values are zero, as after a ReLU, and some tell the animal."""
    random = np.random.default_rng(image_id)
    count = random.integers(10, 101) if is_adaptive else 36
    vectors = random.standard_normal((count, SIZE), np.float32).clip(0)
    vectors[:, image_id % len(ANIMALS) :: len(ANIMALS)] *= 3
    corners = random.uniform(0, 240, (count, 2))
    return tsv_row(image_id, vectors, np.hstack([corners, corners + 200]))


def karpathy_image(image_id, **names):
    sentences = [{"raw": f"A {ANIMALS[image_id % len(ANIMALS)]} is on the grass."}] * 5
    return {**names, "split": SPLITS[image_id % len(SPLITS)], "sentences": sentences}


def write_json(path, images):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"images": images}))


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(rows)


def write_coco(folder, count=60):
    known, unseen = range(1, count + 1), range(count + 1, count + 11)
    names = {n: {"filepath": "val2014", "filename": f"COCO_val2014_{n:012}.jpg", "cocoid": n} for n in known}
    write_json(folder / "dataset_coco.json", [karpathy_image(n, **names[n]) for n in known])
    for name, part, ids in (("captions", "val2014", known[::3]), ("image_info", "test2014", unseen)):
        write_json(folder / f"{name}_{part}.json", [{"file_name": f"COCO_{part}_{n:012}.jpg", "id": n} for n in ids])
    for half in (0, 1):
        write_rows(folder / f"trainval/features.tsv.{half}", (random_row(n, True) for n in known[half::2]))
    rows = [random_row(n, True) for n in unseen]
    write_rows(folder / "test2014/features.tsv", [rows[0][:50_001] + b"\r\n", *rows[1:]])  # as released, some are cut


def write_flickr30k(folder, count=60):
    ids = range(1_000_000, 1_000_000 + count)
    write_json(folder / "dataset_flickr30k.json", [karpathy_image(n, filename=f"{n}.jpg") for n in ids])
    write_rows(folder / "features.tsv", map(random_row, ids))


if __name__ == "__main__":
    write_coco(Path(sys.argv[1]) / "coco")
    write_flickr30k(Path(sys.argv[1]) / "flickr30k")
