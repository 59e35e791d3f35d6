"""Writes an export in a temporary folder, checks it, and only then puts it in place."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.export import FORMATS, KERAS_NAMES
from keras_vscap.export.onnx import write_onnx
from keras_vscap.export.parity import Parity, check_parity
from keras_vscap.export.plan import Exportable, Plan
from keras_vscap.export.probes import probe_photos
from keras_vscap.export.saved_model import write_saved_model
from keras_vscap.export.tflite import write_tflite
from keras_vscap.export.web import Site
from keras_vscap.runtime import RUNTIMES
from keras_vscap.runtime.model_file import files_of
from keras_vscap.runtime.saved_model import versions
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, check_outputs, replacing, sole_writer, visible_entries
from tfrecords_tools.photos import Photo

WRITERS: dict[str, Callable[[Plan, Path], None]] = {
    "savedmodel": write_saved_model,
    "tflite": write_tflite,
    "onnx": write_onnx,
}


class Exported(NamedTuple):
    path: Path
    size: int  # bytes
    parity: Parity

    def __str__(self) -> str:
        return (
            f"{self.path}: {self.size / 1e6:.1f} MB, {self.parity.milliseconds:.0f} ms a caption. "
            "Checked: it agrees with the Keras model, "
            f"word for word on {self.parity.same} of {self.parity.tried} photos."
        )


def export(
    model: Exportable,
    filepath: PathLike,
    format: str = "savedmodel",
    verbose: bool | None = None,
    *,
    quantize: str | None = None,
    decoder_only: bool = False,
    check: Sequence[Photo] = (),
    overwrite: bool = False,
    **options: object,
) -> Exported:
    """Writes one file that turns a photo into a sentence. It is kept only if it agrees with the model.

    Args:
        model: A captioner that writes word by word.
        filepath: The file. For a SavedModel, the folder that gains the next numbered version. For the web,
            the folder to serve.
        format: `"savedmodel"` (or Keras's `"tf_saved_model"`), `"tflite"` (or `"litert"`), `"onnx"` or `"web"`.
        verbose: Whether to print the export's size, speed and agreement.
        quantize: `"int8"` for TFLite and ONNX, or `"float16"` for TFLite. The web has `"int8"`, unless
            this is `"float16"` or `"float32"`.
        decoder_only: Whether to leave the backbone out, and take features in place of a photo.
        check: The photos that the export is tried on. Without any, those that come with the package serve.
        overwrite: Whether a file at `filepath` may be replaced. The model's own files never are.
        **options: Fields of `DecodingOptions`, which are fixed in the export.

    Example:
        ```python
        model.export("dog.tflite", format="litert", quantize="int8", beam=2)
        ```
    """
    path, format = Path(filepath), KERAS_NAMES.get(format, format)
    weights, decoding = _weights(format, quantize), DecodingOptions.of(options)
    file_format = "tflite" if format == "web" else format
    _check_request(model, file_format, decoding)
    if format == "savedmodel":
        _check_base(path)
    elif format == "web":
        if decoder_only:
            raise InputError("A web page captions photos, so it needs the backbone. Leave out --decoder-only.")
        site = Site(path, overwrite=overwrite)
    else:
        check_outputs([path], inputs=_inputs(model, check), overwrite=overwrite)
    plan = Plan(model, None if decoder_only else model.image_encoder(), options, weights)

    # The converters write files of their own beside the export, and choose what to write by its extension.
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, f"model.{file_format}")
        WRITERS[file_format](plan, made)
        parity = check_parity(plan, RUNTIMES[file_format](made), check or probe_photos())
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        if format == "savedmodel":
            path = _add_version(made, path)
        elif format == "web":
            size = site.write(made)
        else:
            _move(made, path, overwrite=overwrite)
    exported = Exported(path, size, parity)
    if verbose:
        print(exported)
    return exported


def _weights(format: str, quantize: str | None) -> str:
    weights = quantize or FORMATS.get(format, ("float32",))[0]
    if weights not in FORMATS.get(format, ()):
        offered = "; ".join(f"{name} in {', '.join(types)}" for name, types in FORMATS.items())
        raise InputError(f"There is no {weights} {format} export. There are: {offered}.")
    return weights


def _check_request(model: Exportable, format: str, options: DecodingOptions) -> None:
    if model.compute_dtype != "float32":
        raise InputError("Exports compute in float32. Save this model, and export what load_model returns.")
    if options.sample or options.n_best > 1:
        raise InputError("An export searches for the best caption. Leave out sample and n_best.")
    model.schema.language.style_id(options.style)
    RUNTIMES[format].library()  # a missing extra is reported before the work


def _inputs(model: Exportable, photos: Sequence[Photo]) -> Iterator[PathLike]:
    yield from (photo for photo in photos if isinstance(photo, PathLike))
    if model.source and model.source.exists():
        yield from files_of(model.source)


def _check_base(base: Path) -> None:
    if base.is_file():
        raise InputError(f"{base} is a file. Give --out a folder of numbered versions.")
    if others := [name for name in visible_entries(base) if not name.isdecimal()]:
        raise InputError(f"{base} holds other files ({some_of(others)}). Give --out a folder of numbered versions.")


def _add_version(made: Path, base: Path) -> Path:
    with sole_writer(base):
        return _move(made, base / str(max(versions(base), default=0) + 1), overwrite=False)


def _move(made: Path, path: Path, *, overwrite: bool) -> Path:
    with replacing(path, overwrite=overwrite) as temporary:
        shutil.move(made, temporary)
    return path
