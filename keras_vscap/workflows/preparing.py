"""Captions with photos or their features in, a data set out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tfrecords_tools.boxes import read_boxes
from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.captions.listing import read_photo_list
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import IMPORTED, Manifest
from tfrecords_tools.splits import assign_splits

if TYPE_CHECKING:
    from keras_vscap.vision.regions import RegionProposer
    from tfrecords_tools.writing import Spread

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
    has_captions: bool = True,
    backbone: str = DEFAULT_BACKBONE,
    regions: "str | RegionProposer" = "grid",
    grid: int = DEFAULT_GRID,
    detector: str = DEFAULT_DETECTOR,
    most_boxes: int = DEFAULT_BOXES,
    boxes: PathLike | None = None,
    precision: str = "auto",
    pipeline: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Encodes each captioned photo once and writes TFRecords. `lists` maps a split to a file of its photos.

    `precision` is that of the encoder for the training split. The other splits get exactly what `caption` sees.
    `boxes` is a JSON file of boxes that replace the detector's. `pipeline` holds options that spread the work
    with Apache Beam. Without `has_captions`, the file only lists photos, which become a test split.
    """
    if not 1 <= grid <= MAX_GRID:
        raise InputError(f"The grid's side must be from 1 to {MAX_GRID}, not {grid}.")
    if most_boxes < 1:
        raise InputError(f"The most boxes for a photo must be at least 1, not {most_boxes}.")
    if not callable(regions) and regions not in REGION_KINDS:
        raise InputError(f"regions must be {' or '.join(REGION_KINDS)}, or a detector, not {regions!r}.")
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if boxes and regions == "grid":
        raise InputError("Your own boxes need a detector for the photos that have none. Add --regions boxes.")
    rows, splits = _read(captions, lists, columns, has_captions)
    most = most_boxes if isinstance(regions, str) else regions.description.get("most", 0)
    own_boxes, spread = read_boxes(boxes, rows, most) if boxes else {}, _spread(pipeline)

    # TensorFlow loads only now, so that a mistake in the files is told at once.
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.objects import DetectedObjects
    from keras_vscap.vision.quantized import QuantizedEncoder
    from keras_vscap.vision.regions import Grid
    from keras_vscap.vision.weights import Pretrained
    from tfrecords_tools.sources import BoxedPhotos, EncodedPhotos, PhotoEncoder
    from tfrecords_tools.writing import write_dataset

    if isinstance(regions, str):
        is_convertible = True
        regions = Grid(grid) if regions == "grid" else DetectedObjects(Pretrained.find(detector), most_boxes)
    else:
        is_convertible = False  # as far as is known
    encoder = ImageEncoder(Pretrained.find(backbone), regions)
    is_worth_it = list(splits.values()).count("train") >= INT8_FROM and not encoder.has_gpu
    is_int8 = precision == "int8" or (precision == "auto" and is_convertible and is_worth_it)

    def source(usual: PhotoEncoder) -> EncodedPhotos:
        return BoxedPhotos(images, usual, own_boxes, encoder.encode_at) if own_boxes else EncodedPhotos(images, usual)

    quick = source(QuantizedEncoder(encoder)) if is_int8 else None
    return write_dataset(rows, splits, source(encoder), out, training_source=quick, spread=spread, overwrite=overwrite)


def import_features(
    captions: PathLike,
    features: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    lists: Mapping[str, PathLike] | None = None,
    columns: Columns | None = None,
    has_captions: bool = True,
    name: str = IMPORTED,
    pipeline: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Like `prepare`, from bottom-up attention TSV files or folders of .npz or .npy files.

    A model reads only features that have the `name` and the size of those that it was trained on.
    """
    rows, splits = _read(captions, lists, columns, has_captions)
    spread = _spread(pipeline)

    from tfrecords_tools.features.imported import ImportedFeatures
    from tfrecords_tools.writing import check_destination, write_dataset

    check_destination(out)  # before the pass over the files, which can take minutes
    paths = [features] if isinstance(features, PathLike) else features
    source = ImportedFeatures(paths, [row for row in rows if row.image in splits], name)
    return write_dataset(rows, splits, source, out, spread=spread, overwrite=overwrite)


def _read(
    path: PathLike, lists: Mapping[str, PathLike] | None, columns: Columns | None, has_captions: bool
) -> tuple[list[Caption], dict[str, str]]:
    if lists and not has_captions:
        raise InputError("Photos without captions all go to the test split. Leave out the list files.")
    rows = read_captions(path, columns or Columns()).captions if has_captions else read_photo_list(path)
    return rows, assign_splits(rows, lists)


def _spread(pipeline: Mapping[str, object] | None) -> "Spread | None":
    if pipeline is None:
        return None
    from keras_vscap.workflows.cluster import BeamWorkers

    return BeamWorkers(pipeline)
