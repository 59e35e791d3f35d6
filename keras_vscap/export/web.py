"""A folder of static files that captions in the browser: the TFLite file, its runtime and a page."""

import hashlib
import json
import os
from contextlib import ExitStack
from pathlib import Path

from keras_vscap.decoding.options import UNSURE
from keras_vscap.export.web_runtime import runtime_files
from keras_vscap.runtime.model_file import SITE_MANIFEST, SITE_MODEL
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import replacing

PAGE_FOLDER = Path(__file__).with_name("web_page")


class Site:
    """Made before the model is converted, so that a taken folder or a failed download is told before the work.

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
        files = self.files | {SITE_MODEL: model.read_bytes()}
        manifest = {"unsure": UNSURE, "files": {name: _entry(content) for name, content in files.items()}}
        files = {SITE_MANIFEST: json.dumps(manifest, indent=2).encode()} | files  # entered first, so put in place last
        (self.folder / "litert").mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name, content in files.items():
                drafts.enter_context(replacing(self.folder / name, overwrite=self.overwrite)).write_bytes(content)
        return sum(map(len, files.values()))

    def _check_folder(self) -> None:
        paths = [self.folder / "litert", self.folder, *self.folder.parents]
        if files := [path for path in paths if os.path.lexists(path) and not path.is_dir()]:
            raise InputError(f"{files[0]} is a file, where a web export needs a folder. Choose another --out.")
        present = [name for name in (SITE_MANIFEST, SITE_MODEL, *self.files) if os.path.lexists(self.folder / name)]
        exported = self._exported_before()
        if others := [name for name in present if name not in exported]:
            raise InputError(
                f"{self.folder} holds {some_of(others)}, which no export wrote, or which you have changed since. "
                "Move that away, or choose another --out."
            )
        if present and not self.overwrite:
            raise InputError(f"{self.folder} holds an export already. Choose another --out, or add --overwrite.")

    def _exported_before(self) -> set[str]:
        try:
            entries = json.loads((self.folder / SITE_MANIFEST).read_bytes())["files"]
            paths = {name: self.folder / name for name in (SITE_MODEL, *self.files) if name in entries}
            same = {
                name for name, path in paths.items() if path.is_file() and _entry(path.read_bytes()) == entries[name]
            }
        except (OSError, ValueError, LookupError, TypeError):  # there is no manifest, or it is another program's
            return set()
        return same | {SITE_MANIFEST} if SITE_MODEL in paths else set()


def _entry(content: bytes) -> dict[str, int | str]:
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
