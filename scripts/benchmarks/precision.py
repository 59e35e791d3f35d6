"""What int8 costs `vscap caption`: validation CIDEr against the Keras model's, with a paired 95% interval.

python -m scripts.benchmarks.precision MODEL DATA [MODEL DATA ...]
"""

import sys

from keras_vscap import evaluate


def main(arguments):
    print("| Model | Photos | float32 | int8 | Difference | Same caption |")
    for model, data in zip(arguments[::2], arguments[1::2], strict=True):
        exact, quick = (evaluate(model, data, "val", meteor=False, precision=kind) for kind in ("float32", "auto"))
        gap = "{difference:+.1f} [{low:+.1f}, {high:+.1f}]".format(**quick.compare(exact)["CIDEr"]._asdict())
        same = len(exact.results.items() & quick.results.items()) / len(exact.results)
        scores = f"{exact.scores['CIDEr']:.1f} | {quick.scores['CIDEr']:.1f}"
        print(f"| {model} | {len(exact.results)} | {scores} | {gap} | {same:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
