"""Writes an export under another name, checks it, and only then puts it in place."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from keras_vscap.export import FORMATS
from keras_vscap.export.onnx import write_onnx
from keras_vscap.export.parity import Parity, check_parity
from keras_vscap.export.plan import Plan
from keras_vscap.export.probes import probe_photos
from keras_vscap.export.saved_model import write_saved_model
from keras_vscap.export.tflite import write_tflite
from keras_vscap.runtime import RUNTIMES
from keras_vscap.runtime.saved_model import versions
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import replacing, sole_writer, visible_entries
from tfrecords_tools.photos import Photo

WRITERS: dict[str, Callable[[Plan, Path], None]] = {
    "savedmodel": write_saved_model,
    "tflite": write_tflite,
    "onnx": write_onnx,
}
PROBES = 8


class Exported(NamedTuple):
    path: Path
    size: int  # bytes
    parity: Parity


def export(plan: Plan, path: Path, format: str, photos: Sequence[Photo] = (), *, overwrite: bool = False) -> Exported:
    """`photos` are what the export is checked on."""
    if plan.weights not in FORMATS.get(format, ()):
        offered = "; ".join(f"{name} in {', '.join(types)}" for name, types in FORMATS.items())
        raise InputError(f"There is no {plan.weights} {format} export. There are: {offered}.")
    if plan.options.sample or plan.options.n_best > 1:
        raise InputError("An export searches for the best caption. Leave out sample and n_best.")
    plan.model.style_id(plan.options.style)
    runtime = RUNTIMES[format]
    runtime.library()  # a missing extra is told before the work

    destination = _next_version(path) if format == "savedmodel" else _file(path, overwrite)
    with destination as final, replacing(final) as draft:
        WRITERS[format](plan, draft)
        parity = check_parity(plan, runtime(draft), photos or probe_photos(PROBES))
    size = sum(file.stat().st_size for file in (final, *final.rglob("*")) if file.is_file())
    return Exported(final, size, parity)


@contextmanager
def _file(path: Path, overwrite: bool) -> Iterator[Path]:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Give --out a file name in a folder that exists.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")
    yield path


@contextmanager
def _next_version(base: Path) -> Iterator[Path]:
    if others := [name for name in visible_entries(base) if not name.isdecimal()]:
        raise InputError(f"{base} holds other files ({some_of(others)}). Give --out a folder of numbered versions.")
    is_new = not base.exists()
    with sole_writer(base):
        try:
            yield base / str(max(versions(base), default=0) + 1)
        except BaseException:
            if is_new:
                shutil.rmtree(base)
            raise
