"""Captions with photos or their features in, a data set out."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from keras_vscap.runtime import model_file, runtime_for
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.vision.description import DEFAULT_BACKBONE, DEFAULT_GRID, EncoderDescription
from keras_vscap.vision.weights import HUB_MODELS, Pretrained
from keras_vscap.workflows.cluster import BeamWorkers, ProcessWorkers
from keras_vscap.workflows.loading import load_model
from tfrecords_tools.boxes import read_boxes
from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.captions.listing import read_photo_list
from tfrecords_tools.captions.parquet import unpack_photos
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy
from tfrecords_tools.holdout import held_out_sizes
from tfrecords_tools.manifest import IMPORTED, Manifest
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.splits import stated_splits

if TYPE_CHECKING:
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.networks import BackboneSource
    from keras_vscap.vision.regions import RegionProposer
    from tfrecords_tools.writing import Spread

DEFAULT_DETECTOR = "detr-resnet50"
MAX_GRID = 32
DEFAULT_BOXES = 16
REGION_KINDS, PRECISIONS = ("grid", "boxes"), ("auto", "float32", "int8")
PRESET_SCHEMES = ("hf://", "kaggle://", "modelscope://")
UNPACKED_PHOTOS = ".photos"  # in the data set's folder
INT8_FROM = 1000  # photos, for an encoder that `caption` does not run in int8: fewer do not repay converting it


def prepare(
    captions: PathLike,
    images: PathLike,
    out: PathLike,
    *,
    lists: Mapping[str, PathLike] | None = None,
    val_size: float | None = None,
    test_size: float | None = None,
    columns: Columns | None = None,
    has_captions: bool = True,
    backbone: "BackboneSource | PhotoCaptioner" = DEFAULT_BACKBONE,
    regions: "str | RegionProposer | None" = None,
    grid: int | None = None,
    detector: str | None = None,
    most_boxes: int | None = None,
    boxes: PathLike | None = None,
    precision: str = "auto",
    workers: int | None = None,
    pipeline: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Encodes each captioned photo once, and writes a data set of TFRecords.

    Args:
        captions: A caption file, or a folder of photos with their captions.
        images: The folder of photos, or the Parquet file that holds them.
        out: The folder to write. The same call carries on after an interruption.
        lists: Maps "train", "val" or "test" to a file that names its photos.
        val_size: How many photos to hold out for validation, or below 1, what share of them.
        test_size: The same for testing.
        columns: The caption file's columns, if their names are unusual.
        has_captions: If false, `captions` only lists photos, which become a test split.
        backbone: "dinov2-small", "siglip-base", "siglip2-base", "resnet50", "hf://OWNER/NAME", a KerasHub preset or
            a folder of weights. Or a KerasHub backbone, a task, or a pair of a backbone and its `ImageConverter`.
            Or a captioning model, its name or its path, whose backbone and regions are then used.
        regions: "grid" (the default), "boxes" of detected objects, or a detector of your own.
        grid: The grid's side; 6 by default.
        detector: "detr-resnet50" (the default), or a folder of DETR weights.
        most_boxes: The most boxes for a photo; 16 by default.
        boxes: A JSON file of boxes that replace the detector's.
        precision: The encoder's: "float32", "int8", or "auto". On a CPU, that is int8 if `caption` runs the encoder so,
            or if there are many photos.
        workers: How many processes share the work.
        pipeline: Apache Beam's pipeline options, to spread the work over a cluster.
        overwrite: Whether to update a different data set that is at `out`.

    Returns:
        The data set's manifest.

    Example:
        ```python
        manifest = keras_vscap.prepare("captions.csv", "photos", "data/mine", backbone="mobile", test_size=0.2)
        print(manifest.count("train"))
        ```
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    described = description_of(backbone)
    layout = _layout(regions, grid, most_boxes, described)
    if boxes and layout["kind"] == "grid":
        raise InputError("Your own boxes need a detector for the photos that have none. Add --regions boxes.")
    rows = _read(captions, lists, columns, has_captions)
    if as_path(images).is_file():
        images = unpack_photos(as_path(images), as_path(out) / UNPACKED_PHOTOS)
    photos = PhotoFolder(images)
    rows = photos.with_own_names(rows)
    splits = stated_splits(rows, lists, photos)
    sizes = held_out_sizes(val_size, test_size, splits)
    own_boxes = read_boxes(boxes, rows, layout.get("most", 0)) if boxes else {}
    spread = _spread(workers, pipeline)

    # TensorFlow loads only now, so that a mistake in the files is reported at once.
    from keras_vscap.utils.devices import has_gpu, name_devices
    from keras_vscap.vision.quantized import QuantizedEncoder
    from tfrecords_tools.sources import BoxedPhotos, EncodedPhotos
    from tfrecords_tools.writing import write_dataset

    name_devices()
    write = partial(write_dataset, rows, splits, out=out, sizes=sizes, spread=spread, overwrite=overwrite)
    may_be_int8 = precision == "int8" or (precision == "auto" and not has_gpu())
    is_named = isinstance(backbone, PathLike) and not callable(regions)  # and so no object of the user's has a part
    known = (described or _shipped_description(backbone, layout)) if is_named else None
    if may_be_int8 and known and known.runs_in_int8 and not known.tuning:
        return write(EncodedPhotos(images, QuantizedEncoder(known)), encoder=known.get_config())  # loads no backbone

    encoder = _load_encoder(backbone, described, layout, regions if callable(regions) else detector)
    is_worth_it = encoder.description.runs_in_int8 or (encoder.suits_int8 and len(splits) >= INT8_FROM)
    is_int8 = precision == "int8" or (may_be_int8 and is_worth_it)
    usual = QuantizedEncoder(encoder.description, encoder) if is_int8 else encoder
    source = BoxedPhotos(images, usual, own_boxes, encoder.encode_at) if own_boxes else EncodedPhotos(images, usual)
    manifest = write(source, encoder=encoder.description.get_config())
    if encoder.tuned.arrays:  # a new model that learns from these features needs them to read a photo
        encoder.tuned.write(manifest.folder)
    return manifest


def _shipped_description(backbone: object, layout: Mapping[str, Any]) -> EncoderDescription | None:
    """That of the shipped model which has this backbone and these regions, if one has."""
    if backbone not in HUB_MODELS or layout["kind"] != "grid":
        return None
    shipped = filter(None, map(description_of, model_file.SHIPPED.values()))
    return next((each for each in shipped if (each.backbone, each.grid) == (backbone, layout.get("side"))), None)


def _load_encoder(
    backbone: "BackboneSource | PhotoCaptioner",
    described: EncoderDescription | None,
    layout: Mapping[str, Any],
    detector: "str | RegionProposer | None",
) -> "ImageEncoder":
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.objects import DetectedObjects
    from keras_vscap.vision.regions import Grid

    if described and described.tuning and isinstance(backbone, PathLike):  # only the model has the trained weights
        backbone = load_model(backbone)
    if isinstance(backbone, PhotoCaptioner) and (model := backbone.as_keras()):  # it may hold a backbone object
        return model.image_encoder(detector=detector)
    if described:
        return ImageEncoder.from_description(described, detector=detector)
    if callable(detector):
        return ImageEncoder(backbone, detector)
    if layout["kind"] == "grid":
        return ImageEncoder(backbone, Grid(layout["side"]))
    return ImageEncoder(backbone, DetectedObjects(Pretrained.find(detector or DEFAULT_DETECTOR), layout["most"]))


def import_features(
    captions: PathLike,
    features: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    lists: Mapping[str, PathLike] | None = None,
    val_size: float | None = None,
    test_size: float | None = None,
    columns: Columns | None = None,
    has_captions: bool = True,
    name: str = IMPORTED,
    workers: int | None = None,
    pipeline: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Like `prepare`, from features that were computed elsewhere.

    Args:
        captions: A caption file.
        features: Bottom-up attention TSV files, or folders of .npz or .npy files.
        out: The folder to write. The same call carries on after an interruption.
        lists: Maps "train", "val" or "test" to a file that names its photos.
        val_size: How many photos to hold out for validation, or below 1, what share of them.
        test_size: The same for testing.
        columns: The caption file's columns, if their names are unusual.
        has_captions: If false, `captions` only lists photos, which become a test split.
        name: The extractor's. A model reads only features with the name and size of those that it was trained on.
        workers: How many processes share the work.
        pipeline: Apache Beam's pipeline options, to spread the work over a cluster.
        overwrite: Whether to update a different data set that is at `out`.

    Returns:
        The data set's manifest.

    Example:
        ```python
        keras_vscap.import_features("dataset_coco.json", "trainval.tsv", "data/coco", name="bottom-up")
        ```
    """
    rows = _read(captions, lists, columns, has_captions)
    splits = stated_splits(rows, lists)
    sizes = held_out_sizes(val_size, test_size, splits)
    spread = _spread(workers, pipeline)

    from tfrecords_tools.features.imported import ImportedFeatures
    from tfrecords_tools.writing import check_destination, write_dataset

    check_destination(out)  # before the pass over the files, which can take minutes
    paths = [features] if isinstance(features, PathLike) else features
    source = ImportedFeatures(paths, [row for row in rows if row.image in splits], name)
    return write_dataset(rows, splits, source, out, sizes=sizes, spread=spread, overwrite=overwrite)


def description_of(backbone: object) -> EncoderDescription | None:
    """The encoder of the captioning model that `backbone` is or names, if it does."""
    if isinstance(backbone, PhotoCaptioner):
        return backbone.encoder_description
    model = backbone
    if not isinstance(model, PathLike) or model in HUB_MODELS or str(model).startswith(PRESET_SCHEMES):
        return None
    if not model_file.is_model(as_path(model)):
        return None
    path = local_copy(model_file.locate(model))
    runtime = runtime_for(path)
    stored = runtime(path).description if runtime else model_file.read_config(path)[1]["schema"]
    return EncoderDescription.from_config(stored["encoder"])


def _layout(
    regions: "str | RegionProposer | None", grid: int | None, most_boxes: int | None, model: EncoderDescription | None
) -> Mapping[str, Any]:
    """The regions' `kind`, with a grid's `side` or the `most` boxes."""
    if callable(regions):
        return regions.description
    if regions not in (None, *REGION_KINDS):
        raise InputError(f"regions must be {' or '.join(REGION_KINDS)}, or a detector, not {regions!r}.")
    if grid is not None and not 1 <= grid <= MAX_GRID:
        raise InputError(f"The grid's side must be from 1 to {MAX_GRID}, not {grid}.")
    if most_boxes is not None and most_boxes < 1:
        raise InputError(f"The most boxes for a photo must be at least 1, not {most_boxes}.")
    given = {name: value for name, value in (("kind", regions), ("side", grid), ("most", most_boxes)) if value}
    if not model:
        return {"kind": "grid", "side": DEFAULT_GRID, "most": DEFAULT_BOXES} | given
    if not given.items() <= model.regions.items():
        raise InputError(
            "That model reads other regions. Leave out --regions, --grid and --most-boxes, "
            f"or take only its backbone with --backbone {model.backbone}."
        )
    return model.regions


def _read(
    path: PathLike, lists: Mapping[str, PathLike] | None, columns: Columns | None, has_captions: bool
) -> list[Caption]:
    if lists and not has_captions:
        raise InputError("Photos without captions all go to the test split. Leave out the list files.")
    return read_captions(path, columns or Columns()).captions if has_captions else read_photo_list(path)


def _spread(workers: int | None, pipeline: Mapping[str, object] | None) -> "Spread | None":
    if pipeline is None:
        return None if workers is None else ProcessWorkers(workers)
    if workers is not None:
        raise InputError("--workers is for this machine, and --pipeline for Beam. Give only one.")
    return BeamWorkers(pipeline)
