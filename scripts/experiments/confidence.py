"""How well a model's confidence tells photos from other pictures, and good captions from bad ones.

python scripts/experiments/confidence.py MODEL DATA [--split val] [--family held-out] [--photos FILE ...]

A model is calibrated on its validation split, so there the figures come from cross-validation: each fifth of the
photos is rated by a calibration that has not seen it. Any other split is rated by the model as it is.
"""

import argparse

import numpy as np
from non_photos import HELD_OUT, TUNING, generate

import keras_vscap
from keras_vscap.decoding.confidence import Calibration, picture_vectors
from keras_vscap.decoding.options import UNSURE
from keras_vscap.training.calibration import FOLDS, judge, sample, with_curve, with_domain

FAMILIES = {"tuning": TUNING, "held-out": HELD_OUT}
BINS = 5


def cross_validated(model, data, vectors, support, cider):
    """Each validation photo's confidence, and the calibration from all of them."""
    trained_on = np.concatenate(list(map(picture_vectors, sample(model, data, "train"))))

    def fitted(rows):
        calibration = with_domain(Calibration(), np.concatenate([trained_on, vectors[rows]]))
        return with_curve(calibration, support[rows], cider[rows])

    folds, confidence = np.arange(len(cider)) % FOLDS, np.zeros(len(cider))
    for fold in range(FOLDS):
        rated = folds == fold
        confidence[rated] = fitted(~rated).confidence(vectors[rated], support[rated, None].astype(np.float32))[:, 0]
    return confidence, fitted(folds >= 0)


def auroc(higher, lower):
    return np.mean((np.sign(higher[:, None] - lower) + 1) / 2)


def best_captions(model, pictures):
    return [found[0] for found in model.candidates(pictures)]


def report_photos(confidence, cider, level):
    order, is_good = np.argsort(confidence), cider >= level
    lower, upper = (cider[half].mean() for half in np.array_split(order, 2))
    print(f"{len(cider)} photos, {np.mean(confidence < UNSURE):.1%} of them marked.")
    print(f"CIDEr of the more confident half {upper:.1f}, of the other {lower:.1f}: {upper / lower - 1:+.0%}.\n")
    print(f"| Mean confidence | Captions with {level:.0f} CIDEr or more | Mean CIDEr |")
    gaps = []
    for rows in np.array_split(order, BINS):
        print(f"| {confidence[rows].mean():.2f} | {is_good[rows].mean():.0%} | {cider[rows].mean():.0f} |")
        gaps.append(abs(confidence[rows].mean() - is_good[rows].mean()))
    print(f"Calibration error: {np.mean(gaps):.3f}\n")


def report_others(confidence, by_kind):
    print("| Pictures | AUROC | Marked | Highest confidence |")
    for kind, theirs in (by_kind | {"all": np.concatenate(list(by_kind.values()))}).items():
        print(f"| {kind} | {auroc(confidence, theirs):.3f} | {np.mean(theirs < UNSURE):.0%} | {theirs.max():.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run folder, a .keras file or a shipped model's name")
    parser.add_argument("data", help="a folder that `vscap prepare` wrote")
    parser.add_argument("--split", default="val", help="of which up to 500 photos are scored")
    parser.add_argument("--family", choices=FAMILIES, default="held-out", help="of generated pictures")
    parser.add_argument("--each", type=int, default=10, help="pictures of each kind")
    parser.add_argument("--photos", nargs="+", default=[], help="others to show the confidence of")
    arguments = parser.parse_args()

    model = keras_vscap.load_model(arguments.model)
    data = keras_vscap.CaptionDataset.for_schema(arguments.data, model.schema)
    batches = sample(model, data, arguments.split)
    vectors, (support, cider) = np.concatenate(list(map(picture_vectors, batches))), judge(model, batches)
    if arguments.split == "val":
        confidence, model.calibration = cross_validated(model, data, vectors, support, cider)
    else:
        confidence = model.calibration.confidence(vectors, support[:, None]).numpy()[:, 0]
    report_photos(confidence, cider, model.calibration.level or cider.mean() / 2)

    others = generate(FAMILIES[arguments.family], arguments.each)
    rated = {kind: best_captions(model, pictures) for kind, pictures in others.items()}
    report_others(confidence, {kind: np.array([one.confidence for one in found]) for kind, found in rated.items()})
    for photo, found in zip(arguments.photos, best_captions(model, arguments.photos), strict=True):
        print(f"{found.confidence:.2f} {photo}: {found.text}")


if __name__ == "__main__":
    main()
