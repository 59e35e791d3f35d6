"""Writes a results file for COCO's test server: python scripts/coco_results.py MODEL DATA PHOTO_LIST OUT.json"""

import sys
from collections import Counter

from keras_vscap import load_model
from keras_vscap.workflows.evaluation import SplitCaptions
from tfrecords_tools.captions.listing import read_photo_list
from tfrecords_tools.errors import some_of
from tfrecords_tools.manifest import Manifest


def write_results(model, data, photo_list, out):
    """The server wants every photo, so one whose features were skipped gets the model's commonest caption."""
    results = load_model(model).caption_split(Manifest.read(data), "test")
    ids = {row.image: row.image_id for row in read_photo_list(photo_list)}
    ((commonest, _),) = Counter(results.values()).most_common(1)
    if missing := [image for image in ids if image not in results]:
        print(f"No features, so the commonest caption: {some_of(missing)}", file=sys.stderr)
    SplitCaptions({image: results.get(image, commonest) for image in ids}, {}, ids, left_out=0).write_coco_results(out)


if __name__ == "__main__":
    write_results(*sys.argv[1:])
