"""Times importing a TSV file beside base64 decoding: python -m scripts.benchmarks.importing FOLDER ROWS ..."""

import base64
import resource
import sys
import tempfile
import time
from pathlib import Path

import keras_vscap
import tfrecords_tools.writing  # noqa: F401 (so that loading TensorFlow is not timed)
from scripts.toy_features import karpathy_image, random_row, write_json, write_rows


def decode(path):
    """The least that the usual reader does."""
    with path.open("rb", 2**20) as file:
        for line in file:
            base64.b64decode(line.rsplit(b"\t", 1)[1])


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def measure(folder, count):
    captions, features = folder / "captions.json", folder / "features.tsv"
    write_json(captions, [karpathy_image(n, filename=f"{n}.jpg") for n in range(count)])
    write_rows(features, map(random_row, range(count)))
    floor = cpu_seconds(decode, features)
    ours = cpu_seconds(keras_vscap.import_features, captions, features, folder / "data")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{count} rows, {features.stat().st_size / 1e9:.2f} GB: import {ours:.2f} s, base64 {floor:.2f} s, "
        f"ratio {ours / floor:.2f}, peak memory so far {peak:.0f} MB"
    )


if __name__ == "__main__":
    for rows in sys.argv[2:]:
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
            measure(Path(scratch), int(rows))
