"""LiteRT.js, from its makers' pinned npm packages."""

import base64
import hashlib
import io
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keras_vscap.utils.cache import cache_folder
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import replacing

VERSION = "2.5.3"  # package.json checks the page's types against the same one
TIMEOUT = 60  # seconds of silence


class Package(NamedTuple):
    name: str  # in the scope @litertjs
    sha512: str  # as `npm view` gives it
    files: dict[str, str]  # our name -> the package's

    def __str__(self) -> str:
        return f"@litertjs/{self.name}@{VERSION}"

    def matches(self, tarball: bytes) -> bool:
        return hashlib.sha512(tarball).digest() == base64.b64decode(self.sha512)


# The first build uses relaxed SIMD, and the second serves browsers that lack it.
BUILDS = [f"litert_wasm_{build}.{kind}" for build in ("internal", "compat_internal") for kind in ("js", "wasm")]
CORE = Package(
    name="core",
    sha512="PlGmbMOq9WitX7FO0jhbdJw9GthatsyuCQXjTt/wJZo0FLaw48q4tz8IwqgqCIkviYGr9OFDL1kCnN4nzWoyJQ==",
    files={"core.js": "dist/index.js"} | {name: f"wasm/{name}" for name in BUILDS},
)
WASM_UTILS = Package(
    name="wasm-utils",
    sha512="4fJiw6tBQnIs+0jH/OQ16nYOiSl8/+zZnn5h2ul8aTKHi05sVqZW580Tmk78pC2kT39A9OYBVdFawteZ/sI1kQ==",
    files={"wasm-utils.js": "dist/index.js"},
)


def runtime_files() -> dict[str, bytes]:
    files = package_files(CORE) | package_files(WASM_UTILS)
    # A worker has no import map, so the one import is linked as a bundler would link it.
    files["core.js"] = files["core.js"].replace(b'"@litertjs/wasm-utils"', b'"./wasm-utils.js"')
    return files


def package_files(package: Package) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(_tarball(package))) as archive:
        members = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    return {name: members[f"package/{member}"] for name, member in package.files.items()}


def _tarball(package: Package) -> bytes:
    kept = cache_folder() / f"litertjs-{package.name}-{VERSION}.tgz"
    if kept.is_file() and package.matches(tarball := kept.read_bytes()):
        return tarball
    try:
        tarball = _from_npm(package)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        # The error's own words could hold the registry's password.
        raise InputError(
            f"Cannot download {package}, the browser's runtime ({type(error).__name__}). Check that npm is installed "
            f"and reaches its registry, or put the file from `npm pack {package}` in {kept.parent}."
        ) from error
    if not package.matches(tarball):
        raise InputError(f"The download of {package} does not have its makers' hash. Try again, or another registry.")
    with suppress(OSError):  # without a cache, the next export downloads again
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' own models too
        with replacing(kept) as temporary:
            temporary.write_bytes(tarball)
    return tarball


def _from_npm(package: Package) -> bytes:
    """Only npm knows all of its settings: registries by scope, tokens, proxies. Packing runs none of the package."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--ignore-scripts", "--no-update-notifier", "--fetch-retries=0", f"--fetch-timeout={1000 * TIMEOUT}"]
        command = ["npm", "pack", str(package), "--pack-destination", folder, *options]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        (packed,) = Path(folder).iterdir()
        return packed.read_bytes()
