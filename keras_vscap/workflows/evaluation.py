"""Captions a split of a data set, and scores it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vscap.metrics import Report, Scorer
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.workflows.loading import Models, load_model
from tfrecords_tools.files import PathLike, write_text
from tfrecords_tools.manifest import Manifest


@dataclass(frozen=True)
class SplitCaptions:
    results: dict[str, str]
    references: dict[str, list[str]]
    image_ids: dict[str, int | str]

    @classmethod
    def of(cls, model: PhotoCaptioner, manifest: Manifest, split: str, **options: Any) -> "SplitCaptions":
        entries = list(manifest.entries(split))
        return cls(
            model.caption_split(manifest, split, **options),
            {entry.image: entry.captions for entry in entries},
            {entry.image: entry.image_id for entry in entries if entry.image_id is not None},
        )

    def write_coco_results(self, path: PathLike) -> None:
        rows = [{"image_id": self.image_ids.get(image, image), "caption": text} for image, text in self.results.items()]
        write_text(Path(path), json.dumps(rows))


def evaluate(model: Models, data: PathLike, split: str = "test", *, meteor: bool = True, **options: Any) -> Report:
    """`options` are `DecodingOptions`. The report's `scores` are ×100, and its `results` are the captions."""
    captions = SplitCaptions.of(load_model(model), Manifest.read(data), split, **options)
    return Scorer(captions.references).score(captions.results, meteor=meteor)
