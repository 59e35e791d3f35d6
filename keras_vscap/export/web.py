"""A folder of static files that captions in the browser: the TFLite file, its runtime and a page."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

from keras_vscap.decoding.options import UNSURE
from keras_vscap.export.web_runtime import runtime_files
from keras_vscap.runtime.site import MODEL_PART, SITE_MANIFEST, manifest_entry, model_parts
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import replacing

PAGE_FOLDER = Path(__file__).with_name("web_page")
PART_BYTES = 20 * 10**6  # common hosts refuse a file over 25 MiB


class Site:
    """Made before the model is converted, so that a taken folder or a failed download is reported before the work.

    Other files in the folder stay. One of the site's own names is replaced only if an export wrote it as it is.
    """

    def __init__(self, folder: Path, *, overwrite: bool) -> None:
        self.folder, self.overwrite = folder, overwrite
        page = [path for pattern in ("*.html", "*.css", "*.js", "litert/*.txt") for path in PAGE_FOLDER.glob(pattern)]
        self.files = {path.relative_to(PAGE_FOLDER).as_posix(): path.read_bytes() for path in sorted(page)}
        self.files |= {f"litert/{name}": content for name, content in runtime_files().items()}
        self._check_folder()

    def write(self, model: Path) -> int:
        """Returns the size in bytes. No file takes its place until all are written."""
        self._check_folder()  # again, since converting takes a while
        files = self.files | _in_parts(model.read_bytes())
        left_over = self._exported_before() - {SITE_MANIFEST, *files}  # such as the last parts of a larger model
        manifest = {"unsure": UNSURE, "files": {name: manifest_entry(content) for name, content in files.items()}}
        files = {SITE_MANIFEST: json.dumps(manifest, indent=2).encode()} | files  # entered first, so put in place last
        (self.folder / "litert").mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name, content in files.items():
                drafts.enter_context(replacing(self.folder / name, overwrite=self.overwrite)).write_bytes(content)
        for name in left_over:
            (self.folder / name).unlink()
        return sum(map(len, files.values()))

    def _check_folder(self) -> None:
        paths = [self.folder / "litert", self.folder, *self.folder.parents]
        if files := [path for path in paths if os.path.lexists(path) and not path.is_dir()]:
            raise InputError(f"{files[0]} is a file, where a web export needs a folder. Choose another --out.")
        present = self._own_names_present()
        exported = self._exported_before()
        if others := [name for name in present if name not in exported]:
            raise InputError(
                f"{self.folder} holds {some_of(others)}, which no export wrote, or which you have changed since. "
                "Move that away, or choose another --out."
            )
        if present and not self.overwrite:
            raise InputError(f"{self.folder} holds an export already. Choose another --out, or add --overwrite.")

    def _own_names_present(self) -> list[str]:
        parts = [path.name for path in model_parts(self.folder)] if self.folder.is_dir() else []
        return [name for name in (SITE_MANIFEST, *parts, *self.files) if os.path.lexists(self.folder / name)]

    def _exported_before(self) -> set[str]:
        """The files that are as an export wrote them."""
        try:
            entries = dict(json.loads((self.folder / SITE_MANIFEST).read_bytes())["files"])
        except (OSError, ValueError, LookupError, TypeError):  # there is no manifest, or it is another program's
            return set()
        if not any(MODEL_PART.fullmatch(str(name)) for name in entries):
            return set()
        names = [name for name in self._own_names_present() if (self.folder / name).is_file()]
        same = {name for name in names if manifest_entry((self.folder / name).read_bytes()) == entries.get(name)}
        return same | {SITE_MANIFEST}


def _in_parts(model: bytes) -> dict[str, bytes]:
    starts = range(0, len(model), PART_BYTES)
    return {f"model-{number:03}.bin": model[start : start + PART_BYTES] for number, start in enumerate(starts, 1)}
