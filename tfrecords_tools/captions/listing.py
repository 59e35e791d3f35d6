"""Reads lists of photos that have no captions, such as a test server's."""

import json
import os

from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import Caption, collect
from tfrecords_tools.captions.json_files import looks_like_json
from tfrecords_tools.captions.records import Record, Source
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import as_path

LOOKED_FOR = "COCO's images, each with a file_name and an id, or one photo name on each line"


def read_photo_list(path: str | os.PathLike[str]) -> list[Caption]:
    """Each photo in the test split, with an empty caption."""
    text = read_text(as_path(path))
    try:
        if looks_like_json(text):
            photos = [(image["file_name"], image.get("id")) for image in json.loads(text)["images"]]
        else:
            photos = [(line, None) for line in text.split("\n") if line.strip()]
        records = [
            Record(f"photo {number}", {"image": name, "image_id": image_id, "caption": "", "split": "test"})
            for number, (name, image_id) in enumerate(photos, 1)
        ]
        return collect(Source("photo list", records), Columns(), keep_empty=True).captions
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a list of photos. Looked for {LOOKED_FOR}.") from error
