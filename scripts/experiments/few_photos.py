"""Learning curves: from scratch and from a trained model, on a few of Flickr8k's photos, in German and English.

With --sentences, also a model that learns from the training photos' captions, and sees no photo.
"""

import argparse
import itertools
import shutil
from collections import defaultdict
from pathlib import Path

import keras_vscap
from tfrecords_tools.captions import read_captions

CAPTIONS = {"german": "german.token.txt", "english": "Flickr8k.token.txt"}
LISTS = {"train": "Flickr_8k.trainImages.txt", "val": "Flickr_8k.devImages.txt", "test": "Flickr_8k.testImages.txt"}
SCORED = 400


def prepare(source: Path, language: str, count: int, split: str, model: str, out: Path) -> Path:
    """`count` training photos and a tenth as many for validation. Its test photos come from Flickr8k's `split`."""
    german = {line.split("#")[0] for line in (source / CAPTIONS["german"]).read_text(encoding="utf-8").splitlines()}
    train, val, test = ([n for n in (source / name).read_text().split() if n in german] for name in LISTS.values())
    photos = {
        "train": (train[::11] if count <= len(train) / 11 else train)[:count],
        "val": val[: min(count // 10, len(val) - SCORED)],
        "test": test[:SCORED] if split == "test" else val[-SCORED:],
    }
    data = out / f"{language}-{count}-{split}"
    if not data.exists() and (others := sorted(out.glob(f"*-{split}/manifest.json"))):
        shutil.copytree(others[-1].parent, data)  # so that its photos are not encoded again
    lists = {name: out / f"{data.name}-{name}.txt" for name in photos}
    for name, path in lists.items():
        path.write_text("\n".join(photos[name]))
    keras_vscap.prepare(
        source / CAPTIONS[language], source / "images", data, lists=lists, backbone=model, overwrite=True
    )
    return data


def train_on_sentences(source: Path, language: str, count: int, model: str, out: Path) -> Path:
    """Every training photo's first caption, then every one's second, and so on, up to `count`."""
    train, by_photo = set((source / LISTS["train"]).read_text().split()), defaultdict(list)
    for caption in read_captions(source / CAPTIONS[language]).captions:
        if caption.image in train:
            by_photo[caption.image].append(caption.text)
    sentences = [text for turn in itertools.zip_longest(*by_photo.values()) for text in turn if text][:count]
    lines, data, run = (out / f"{language}-{count}-sentences{ending}" for ending in (".txt", "", "-run"))
    lines.write_text("\n".join(sentences), encoding="utf-8")
    keras_vscap.prepare_sentences(lines, data, backbone=model)
    keras_vscap.train(data, run)
    return run


def scored(model, data: Path):
    """From the stored features, which spares encoding the photos for each model."""
    return keras_vscap.evaluate(model, data, meteor=False, precision="float32")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="Flickr8k's folder, with Multi30k's German captions")
    parser.add_argument("--model", default="mobile")
    parser.add_argument("--language", choices=CAPTIONS, default="german")
    parser.add_argument("--photos", type=int, nargs="*", default=[500, 100])
    parser.add_argument("--sentences", type=int, nargs="+", default=[])
    parser.add_argument("--split", choices=["val", "test"], default="val")
    parser.add_argument("--out", type=Path, default=Path("runs/few-photos"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for count in arguments.photos:
        data = prepare(arguments.source, arguments.language, count, arguments.split, arguments.model, arguments.out)
        runs = {"scratch": data.with_name(f"{data.name}-scratch"), "tuned": data.with_name(f"{data.name}-tuned")}
        keras_vscap.train(data, runs["scratch"])
        keras_vscap.train(data, runs["tuned"], init=arguments.model)
        models = runs | {"untouched": arguments.model}
        reports = {name: scored(model, data) for name, model in models.items()}
        print(arguments.language, count, *(f"{name} {report.scores['CIDEr']:.1f}" for name, report in reports.items()))
        for name in ("scratch", "untouched"):
            gain, low, high, _ = reports["tuned"].compare(reports[name])["CIDEr"]
            print(f"  tuned − {name}: {gain:+.1f} ({low:+.1f} to {high:+.1f})", flush=True)
    for count in arguments.sentences:
        run = train_on_sentences(arguments.source, arguments.language, count, arguments.model, arguments.out)
        data = prepare(arguments.source, arguments.language, 100, arguments.split, arguments.model, arguments.out)
        cider = scored(run, data).scores["CIDEr"]
        print(arguments.language, count, f"sentences alone {cider:.1f}", flush=True)


if __name__ == "__main__":
    main()
