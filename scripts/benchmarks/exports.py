"""Exports a model in each format, and measures how well the exports agree with it and how fast they are.

python -m scripts.benchmarks.exports agreement MODEL DATA OUT [--other-photos DIR] [--only NAME,NAME]
python -m scripts.benchmarks.exports speed OUT PHOTO
python -m scripts.benchmarks.exports memory OUT PHOTO_DIR [--calls 10000]
"""

import argparse
import itertools
import subprocess
import sys
from pathlib import Path

from keras_vscap import Scorer, load_model
from scripts.benchmarks.timing import median_ms
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import find_photos, load_photo

EXPORTS = {
    "int8.tflite": ("tflite", "int8"),
    "float32.tflite": ("tflite", None),
    "float32.onnx": ("onnx", None),
    "served": ("savedmodel", None),
    "int8.onnx": ("onnx", "int8"),
    "float16.tflite": ("tflite", "float16"),
}

# Run in a process of its own, so that the memory is the runtime's alone.
ONE_THREAD = """
import re, statistics, sys, timeit
import numpy as np
path, image = sys.argv[1], np.frombuffer(sys.stdin.buffer.read(), np.uint8).reshape(1, 224, 224, 3)
if path.endswith(".onnx"):
    from keras_vscap.runtime import OnnxCaptioner
    runtime = OnnxCaptioner.library()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options)
    call = lambda: session.run(["text"], {"image": image})
else:
    from ai_edge_litert.interpreter import Interpreter
    runner = Interpreter(path, num_threads=1).get_signature_runner()
    call = lambda: runner(image=image)
milliseconds = 1000 * statistics.median(timeit.repeat(call, number=1, repeat=20))
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
print(f"{milliseconds:.0f} ms on one thread, {peak:.0f} MB at the peak")
"""


def agreement(arguments):
    model, manifest = load_model(arguments.model), Manifest.read(arguments.data)
    scorer = Scorer({entry.image: entry.captions for entry in manifest.entries("test")})
    ours = model.caption_split(manifest, "test")
    print(f"Keras: CIDEr {scorer.score(ours).scores['CIDEr']:.2f}")
    arguments.out.mkdir(exist_ok=True)
    for name in arguments.only.split(",") if arguments.only else EXPORTS:
        format, quantize = EXPORTS[name]
        if not (arguments.out / name).exists():
            print(model.export(arguments.out / name, format, quantize=quantize), flush=True)
        theirs = load_model(arguments.out / name).caption_split(manifest, "test")
        differing = [image for image in ours if ours[image] != theirs[image]]
        cider = scorer.score(theirs).scores["CIDEr"]
        print(f"{name}: CIDEr {cider:.2f}, {len(ours) - len(differing)} of {len(ours)} the same", flush=True)
        for image in [] if quantize else differing:
            beams = next(model.candidates([Path(manifest.photos) / image], n_best=3))
            print(f"  {image}: {theirs[image]!r}; the model's beams are {[beam[:2] for beam in beams]}")
    if arguments.other_photos:
        photos = find_photos([arguments.other_photos])
        same = sum(map(str.__eq__, model.caption(photos), load_model(arguments.out / "served").caption(photos)))
        print(f"served, on photos that need resizing: {same} of {len(photos)} the same")


def speed(arguments):
    pixels = load_photo(arguments.photo, 224).tobytes()
    for path in (arguments.out / name for name in EXPORTS if name != "served"):
        alone = subprocess.run([sys.executable, "-c", ONE_THREAD, path], input=pixels, capture_output=True, check=True)
        command = [Path(sys.executable).with_name("vscap"), "caption", "--model", path, arguments.photo]
        seconds = median_ms(lambda: subprocess.check_output(command), 3) / 1000  # noqa: B023
        print(
            f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, {alone.stdout.decode().strip()}, command {seconds:.2f} s"
        )
    served = load_model(arguments.out / "served")
    for batch in (1, 8, 32):
        inputs = {"image_bytes": [arguments.photo.read_bytes()] * batch}
        seconds = median_ms(lambda: served.predict("serving_default", inputs), max(3, 20 // batch)) / 1000  # noqa: B023
        print(f"served, batch {batch}: {1000 * seconds:.0f} ms, {batch / seconds:.1f} photos a second")


def memory(arguments):
    served, photos = load_model(arguments.out / "served"), find_photos([arguments.photos])
    for call, photo in zip(range(1, arguments.calls + 1), itertools.cycle(photos)):
        served.predict("serving_default", {"image_bytes": [photo.read_bytes()]})
        if call % (arguments.calls // 10) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"{call} calls: {pages * 4096 / 1e6:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, names in [
        (agreement, "model data out --other-photos --only"),
        (speed, "out photo"),
        (memory, "out photos"),
    ]:
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name in names.split():
            command.add_argument(name, type=str if name == "--only" else Path)
    command.add_argument("--calls", type=int, default=10_000)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
