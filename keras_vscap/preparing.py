"""Photos and captions in, a data set out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfrecords_tools.captions import Columns, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.splits import assign_splits

if TYPE_CHECKING:
    from keras_vscap.vision.regions import RegionProposer

DEFAULT_BACKBONE, DEFAULT_DETECTOR = "dinov2-small", "detr-resnet50"
DEFAULT_GRID, MAX_GRID = 6, 32
DEFAULT_BOXES = 16
REGION_KINDS, PRECISIONS = ("grid", "boxes"), ("auto", "float32", "int8")
INT8_FROM = 1000  # training photos; for fewer, converting the encoder takes longer than it saves


def prepare(
    captions: PathLike,
    images: PathLike,
    out: PathLike,
    *,
    lists: Mapping[str, PathLike] | None = None,
    columns: Columns | None = None,
    backbone: str = DEFAULT_BACKBONE,
    regions: "str | RegionProposer" = "grid",
    grid: int = DEFAULT_GRID,
    detector: str = DEFAULT_DETECTOR,
    most_boxes: int = DEFAULT_BOXES,
    precision: str = "auto",
    overwrite: bool = False,
) -> Manifest:
    """Encodes each captioned photo once and writes TFRecords. `lists` maps a split to a file of its photos.

    `precision` is that of the encoder for the training split. The other splits get exactly what `caption` sees.
    """
    if not 1 <= grid <= MAX_GRID:
        raise InputError(f"The grid's side must be from 1 to {MAX_GRID}, not {grid}.")
    if most_boxes < 1:
        raise InputError(f"The most boxes for a photo must be at least 1, not {most_boxes}.")
    if not callable(regions) and regions not in REGION_KINDS:
        raise InputError(f"regions must be {' or '.join(REGION_KINDS)}, or a detector, not {regions!r}.")
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    rows = read_captions(captions, columns or Columns()).captions
    splits = assign_splits(rows, lists)

    # TensorFlow loads only now, so that a mistake in the files is told at once.
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.objects import DetectedObjects
    from keras_vscap.vision.quantized import QuantizedEncoder
    from keras_vscap.vision.regions import Grid
    from keras_vscap.vision.weights import Pretrained
    from tfrecords_tools.sources import EncodedPhotos
    from tfrecords_tools.writing import write_dataset

    if isinstance(regions, str):
        is_convertible = True
        regions = Grid(grid) if regions == "grid" else DetectedObjects(Pretrained.find(detector), most_boxes)
    else:
        is_convertible = False  # as far as is known
    encoder = ImageEncoder(Pretrained.find(backbone), regions)
    is_worth_it = list(splits.values()).count("train") >= INT8_FROM and not encoder.has_gpu
    is_int8 = precision == "int8" or (precision == "auto" and is_convertible and is_worth_it)
    quicker = EncodedPhotos(images, QuantizedEncoder(encoder)) if is_int8 else None
    source = EncodedPhotos(images, encoder)
    return write_dataset(rows, splits, source, out, training_source=quicker, overwrite=overwrite)
