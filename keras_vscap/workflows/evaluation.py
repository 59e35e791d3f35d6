"""Captions a split of a data set, and scores it."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from keras_vscap.metrics import Report, Scorer
from keras_vscap.runtime import runtime_for
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.workflows.loading import Models, load_model
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, write_text
from tfrecords_tools.manifest import Manifest

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SplitCaptions:
    results: dict[str, str]
    references: dict[str, list[str]]
    image_ids: dict[str, int | str]
    left_out: int  # photos that the model trained on

    @classmethod
    def of(cls, model: PhotoCaptioner, manifest: Manifest, split: str, **options: object) -> "SplitCaptions":
        entries = [e for e in manifest.entries(split) if split == "train" or not e.captions or not model.has_seen(e)]
        if not entries:
            raise InputError(f"The model trained on every photo of the {split} split. Score it on other photos.")
        if left_out := manifest.count(split) - len(entries):
            logger.warning("The model trained on %d of the %s split's photos, which are left out.", left_out, split)
        if split != "train" and model.source and runtime_for(model.source):
            logger.warning("An export does not record its training photos, so any in the %s split are scored.", split)
        captions = model.caption_split(manifest, split, **options)
        return cls(
            results={entry.image: captions[entry.image] for entry in entries},
            references={entry.image: entry.captions for entry in entries},
            image_ids={entry.image: entry.image_id for entry in entries if entry.image_id is not None},
            left_out=left_out,
        )

    def write_coco_results(self, path: PathLike, *, overwrite: bool = False) -> None:
        rows = [{"image_id": self.image_ids.get(image, image), "caption": text} for image, text in self.results.items()]
        write_text(Path(path), json.dumps(rows), overwrite=overwrite)


def evaluate(
    model: Models,
    data: PathLike,
    split: str = "test",
    *,
    meteor: bool = True,
    precision: str = "auto",
    backbone: "BackboneSource | None" = None,
    **options: object,
) -> Report:
    """Captions a split of a data set and scores it, as `vscap evaluate` does.

    Args:
        model: Anything that `load_model` takes.
        data: A folder that `prepare` wrote.
        split: The split. Unless it is `"train"`, photos that the model trained on are left out.
        meteor: Whether to add METEOR, which needs Java.
        precision: As in `load_model`. `"float32"` scores the Keras model itself, from the stored features.
        backbone: As in `load_model`.
        **options: Fields of `DecodingOptions`.

    Returns:
        A report, whose `scores` are ×100 and whose `results` are the captions.

    Example:
        ```python
        keras_vscap.evaluate("runs/xe", "data/mine", beam=5).scores["CIDEr"]
        ```
    """
    captioner = load_model(model, backbone=backbone, precision=precision)
    captions = SplitCaptions.of(captioner, Manifest.read(data), split, **options)
    return Scorer(captions.references).score(captions.results, meteor=meteor)
