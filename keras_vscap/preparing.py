"""Photos and captions in, a data set out."""

from collections.abc import Mapping

from tfrecords_tools.captions import Columns, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.splits import assign_splits

DEFAULT_BACKBONE = "dinov2-small"
DEFAULT_GRID, MAX_GRID = 6, 32


def prepare(
    captions: PathLike,
    images: PathLike,
    out: PathLike,
    *,
    lists: Mapping[str, PathLike] | None = None,
    columns: Columns | None = None,
    backbone: str = DEFAULT_BACKBONE,
    grid: int = DEFAULT_GRID,
    overwrite: bool = False,
) -> Manifest:
    """Encodes each captioned photo once and writes TFRecords. `lists` maps a split to a file of its photos."""
    if not 1 <= grid <= MAX_GRID:
        raise InputError(f"The grid's side must be from 1 to {MAX_GRID}, not {grid}.")
    rows = read_captions(captions, columns or Columns()).captions
    splits = assign_splits(rows, lists)

    # TensorFlow loads only now, so that a mistake in the files is told at once.
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.regions import Grid
    from keras_vscap.vision.weights import Pretrained
    from tfrecords_tools.sources import EncodedPhotos
    from tfrecords_tools.writing import write_dataset

    encoder = ImageEncoder(Pretrained.find(backbone), Grid(grid))
    return write_dataset(rows, splits, EncodedPhotos(images, encoder), out, overwrite=overwrite)
