"""The web export: its folder, its runtime, and its page in Chromium. Then its TFLite file, on other runtimes."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import ExifTags, Image

import keras_vscap
from keras_vscap.decoding.options import UNSURE
from keras_vscap.export import web, web_runtime
from keras_vscap.export.web import Site
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO
from keras_vscap.utils.cache import cache_folder
from scripts.benchmarks.browser import QuietHandler, static_server
from tests.browser import PHONE, chromium
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

ROOT = Path(__file__).parents[2]
FOLDER = "my%20sites/captions/"
TARBALL = f"wasm-utils-{web_runtime.VERSION}.tgz"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def recording(paths):
    class Handler(QuietHandler):
        def log_request(self, *_):
            paths.append(urlsplit(self.path).path)

    return Handler


@pytest.fixture(scope="module")
def native(site, photos):
    """What the same file gives for the first photos, outside a browser."""
    return [found[0] for found in keras_vscap.load_model(site).candidates(photos[:4])]


@pytest.fixture
def own_site(site, tmp_path):
    return shutil.copytree(site, tmp_path / "site")


# The folder


def test_the_folder_has_an_int8_model_and_the_runtimes_licence(site):
    described = keras_vscap.inspect(site)
    assert (described["weights"], described["decoding"]["beam"]) == ("int8", 2)
    assert "Apache License" in (site / "litert/LICENSE.txt").read_text()
    manifest = json.loads((site / "export.json").read_text())
    assert {path.as_posix() for path in contents(site)} == {"export.json", *manifest["files"]}
    assert manifest["unsure"] == UNSURE
    checked_against = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    assert checked_against["@litertjs/core"] == web_runtime.VERSION


def test_an_export_replaces_only_what_an_export_wrote(own_site, tmp_path):
    (own_site / "CNAME").write_text("mine")
    (tmp_path / "new.tflite").write_text("new")
    with pytest.raises(InputError, match="--overwrite"):
        Site(own_site, overwrite=False)
    Site(own_site, overwrite=True).write(tmp_path / "new.tflite")
    assert [(own_site / name).read_text() for name in ("CNAME", "model.tflite")] == ["mine", "new"]

    planned = Site(own_site, overwrite=True)
    (own_site / "page.css").write_text("my colours")
    before = contents(own_site)
    with pytest.raises(InputError, match="holds page.css, which"):
        planned.write(tmp_path / "new.tflite")
    assert contents(own_site) == before


@pytest.mark.parametrize("name", ["site", "site/index.html", "site/export.json", "site/model.tflite", "site/litert"])
def test_a_users_own_file_is_never_replaced(run, vscap, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"files": []}')
    status, _, message = vscap("export", run, "--format", "web", "--out", tmp_path / "site", "--overwrite")
    assert status == 1 and Path(name).name in message and message.count("\n") == 1
    assert contents(tmp_path) == {Path(name): b'{"files": []}'}


def test_a_page_needs_the_backbone(model, tmp_path):
    with pytest.raises(InputError, match="decoder-only"):
        model.export(tmp_path / "site", "web", decoder_only=True)


@pytest.mark.parametrize("client", ["npm", "python"])
def test_the_runtime_comes_from_the_users_registry_once_and_by_its_hash(site, tmp_path, monkeypatch, client):
    if client == "python":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("npm"):
        pytest.skip("needs npm")
    real = (cache_folder() / f"litertjs-{TARBALL}").read_bytes()
    hosted = tmp_path / "registry/@litertjs/wasm-utils/-" / TARBALL
    hosted.parent.mkdir(parents=True)
    monkeypatch.setenv("VSCAP_CACHE", str(tmp_path))
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))

    class Registry(QuietHandler):
        def do_GET(self):
            if self.path.endswith(".tgz"):
                super().do_GET()
                return
            tarball = f"{address}/@litertjs/wasm-utils/-/{TARBALL}"
            release = {"name": "@litertjs/wasm-utils", "version": web_runtime.VERSION, "dist": {"tarball": tarball}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"versions": {web_runtime.VERSION: release}}).encode())

    def fetch():
        return web_runtime.package_files(web_runtime.WASM_UTILS)["wasm-utils.js"]

    with static_server(tmp_path / "registry", Registry) as address:
        monkeypatch.setenv("npm_config_registry", address)
        with pytest.raises(InputError, match="Cannot download @litertjs/wasm-utils"):
            fetch()
        hosted.write_bytes(real[:4] + b"time" + real[8:])  # still a whole archive, with another date
        with pytest.raises(InputError, match="hash"):
            fetch()
        hosted.write_bytes(real)
        monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm-again"))
        (tmp_path / f"litertjs-{TARBALL}").write_text("a damaged cache")
        assert fetch() == (site / "litert/wasm-utils.js").read_bytes()
    assert fetch() == (site / "litert/wasm-utils.js").read_bytes()


# The page


@pytest.fixture(scope="module")
def browser():
    with chromium("--use-fake-device-for-media-stream") as started:
        yield started


@pytest.fixture
def expect(browser):
    return browser[1]


@pytest.fixture
def page(browser):
    with browser[0].new_context(viewport=PHONE, permissions=["camera"]) as context:
        yield context.new_page()


def test_a_visit(site, photos, native, page, expect):
    requested, hostile = [], "<img src=x onerror=alert(1)>" + "long" * 40 + ".png"
    page.context.on("request", lambda request: requested.append(request.url.removeprefix("blob:")))
    page.on("filechooser", lambda chooser: chooser.set_files(photos[0]))  # early, since it takes effect with a delay
    with static_server(site.parents[1]) as address:
        page.goto(f"{address}/{FOLDER}")
        expect(page.get_by_role("status")).to_contain_text("Ready")
        assert page.locator("progress").evaluate("bar => bar.value") == 1
        assert page.locator("input[type=file]").count() == 1 and page.text_content("#caption") == ""

        page.keyboard.press("Tab")
        expect(page.get_by_label("Choose photos")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#caption")).to_have_text(native[0].text)
        shown = re.fullmatch(r"(\d+)% confidence", page.text_content("#confidence"))
        assert int(shown[1]) == pytest.approx(100 * native[0].confidence, abs=2)

        dropped = [(hostile, photos[1].read_bytes()), (f"bad {hostile}", b"text"), ("c.png", photos[2].read_bytes())]
        transfer = page.evaluate_handle(
            """(files) => {
                const transfer = new DataTransfer();
                for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
                return transfer;
            }""",
            [[name, list(content)] for name, content in dropped],
        )
        page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
        expect(page.locator("#results .text")).to_have_text([native[n].text for n in (1, 2, 0)])
        expect(page.locator("#results .name").first).to_have_text(hostile)
        expect(page.get_by_role("alert")).to_contain_text(f"Cannot read bad {hostile}.")
        assert page.text_content("#caption") == native[2].text
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        cut_off = EXAMPLE_PHOTO.read_bytes()[:20_000]
        page.set_input_files("input", {"name": "cut.jpg", "mimeType": "image/jpeg", "buffer": cut_off})
        expect(page.get_by_role("alert")).to_contain_text("Cannot read cut.jpg.")
        assert page.text_content("#caption") == ""

        page.get_by_role("button", name="Use the camera").press("Enter")
        expect(page.get_by_role("button", name="Take the photo")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#results .name").first).to_have_text("From the camera")
        expect(page.get_by_role("button", name="Use the camera")).to_be_focused()
        assert not page.locator("video").evaluate("video => video.srcObject.active")
    assert [url for url in requested if "model.tflite" in url]
    assert not [url for url in requested if not url.startswith(address)]


def test_it_works_offline_and_a_new_export_replaces_the_kept_one(own_site, photos, native, page, expect, monkeypatch):
    def visit(caption, name=""):
        page.goto(f"{address}/{name}")
        page.set_input_files("input", photos[0])  # before the model is ready
        expect(page.locator("#caption")).to_have_text(caption)
        expect(page.get_by_role("status")).to_contain_text("offline")

    paths = []
    with static_server(own_site, recording(paths)) as address:
        visit(native[0].text)
    visit(native[0].text, "?from=a-friend")

    newer, model = own_site.with_name("newer.tflite"), (own_site / "model.tflite").read_bytes()
    newer.write_bytes(model.replace("snow".encode("utf-32-le"), "<br>".encode("utf-32-le")))  # in the vocabulary
    monkeypatch.setattr(web, "UNSURE", 1.1)
    Site(own_site, overwrite=True).write(newer)
    with static_server(own_site, recording(paths), port=urlsplit(address).port):
        visit("A red ball on <br>")
    visit("A red ball on <br>", "index.html")
    expect(page.locator("#confidence")).to_contain_text("Unsure")

    assert paths.count("/model.tflite") == 2 and sum(path.endswith(".wasm") for path in paths) == 1
    kept = page.evaluate("async () => (await (await caches.open('keras-vscap')).keys()).map(({ url }) => url)")
    assert sum("model.tflite" in url for url in kept) == 1


def test_a_damaged_download_is_named_and_not_kept(own_site, site, page, expect):
    (own_site / "model.tflite").write_bytes((site / "model.tflite").read_bytes()[:5000])
    with static_server(own_site) as address:
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("model.tflite is damaged")
        shutil.copy(site / "model.tflite", own_site)
        page.reload()
        expect(page.get_by_role("status")).to_contain_text("Ready")


def test_the_policy_keeps_the_page_and_its_worker_from_other_hosts(own_site, tmp_path, page, expect):
    paths = []
    with static_server(own_site) as address, static_server(tmp_path, recording(paths)) as other:
        leak = f"await fetch('{other}/leak', {{ mode: 'no-cors' }}).catch(() => {{}});"
        runtime = own_site / "litert/core.js"
        runtime.write_text(f"{leak} throw new Error('has tried'); {runtime.read_text()}")
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("has tried")
        page.evaluate(f"async () => {{ {leak} }}")
        assert not paths

        index = own_site / "index.html"
        index.write_text(index.read_text().replace("Content-Security-Policy", "none"))
        page.goto(f"{address}/?again")
        expect(page.get_by_role("alert")).to_contain_text("has tried")
        assert paths == ["/leak"]


def test_the_module_in_a_page_of_ones_own(own_site, photos, native, page, expect):
    (own_site.parent / "index.html").write_text(example("web.md", "html"))
    with static_server(own_site.parent) as address:
        page.goto(address)
        page.set_input_files("input", photos[3])
        expect(page.locator("output")).to_contain_text(native[3].text)
        outcomes = page.evaluate("""async () => {
            const captioner = await (await import("./site/captioner.js")).Captioner.load();
            const [file] = document.querySelector("input").files;
            const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
            await image.decode();
            const together = await Promise.allSettled([new Blob(), file, image].map((one) => captioner.caption(one)));
            const waiting = captioner.caption(file);
            captioner.close();
            const closed = await Promise.allSettled([waiting, captioner.caption(file)]);
            return [...together, ...closed].map(({ value, reason }) => value?.text ?? reason.message);
        }""")
    assert "damaged" in outcomes[0] and outcomes[1:] == [native[3].text] * 2 + ["The captioner is closed."] * 2


def test_the_browsers_pixels_are_pillows(site, tmp_path, page):
    photo = Image.open(EXAMPLE_PHOTO).convert("RGB").resize((500, 340))
    for kind, orientations in (("jpg", range(1, 9)), ("png", [6])):
        for orientation in orientations:
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = orientation
            photo.save(tmp_path / f"turned{orientation}.{kind}", exif=exif)
    Image.merge("RGBA", [*photo.split(), Image.linear_gradient("L").resize(photo.size)]).save(tmp_path / "clear.png")
    photo.save(tmp_path / "plain.webp")
    photo.resize((61, 37)).save(tmp_path / "small.png")
    photo.resize((3000, 2000)).save(tmp_path / "large.jpg")
    photo.resize((300, 1)).save(tmp_path / "thin.png")
    files = sorted(tmp_path.iterdir())
    with static_server(site) as address:
        page.goto(f"{address}/export.json")
        page.set_content("<input type=file multiple>")
        page.set_input_files("input", files)
        results = page.eval_on_selector(
            "input",
            """async (input) => {
                const { pixelsOf } = await import("./pixels.js");
                const encode = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
                return Promise.all([...input.files].map(async (file) => encode(await pixelsOf(file, 224))));
            }""",
        )
    theirs = [np.frombuffer(base64.b64decode(result), np.uint8).astype(int) for result in results]
    errors = {
        file.name: abs(ours - load_photo(file, 224).ravel()).mean() for file, ours in zip(files, theirs, strict=True)
    }
    assert not {name: error for name, error in errors.items() if error > 0.5}


# Other runtimes


def printed_by(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif("OLDEST_RUNTIME" not in os.environ, reason="needs OLDEST_RUNTIME, a Python with TensorFlow 2.17")
def test_the_oldest_runtime_that_the_manual_names_runs_int8(site, photos, native, tmp_path):
    """By index, as the Kotlin and Swift calls do."""
    program = """if True:
        import json, sys, numpy as np, tensorflow as tf
        assert tf.__version__ == "2.17.0"
        for model, pixels in zip(sys.argv[1::2], sys.argv[2::2]):
            interpreter = tf.lite.Interpreter(model)
            interpreter.allocate_tensors()
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(pixels)[None])
            interpreter.invoke()
            text, confidence = (interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details())
            print(json.dumps([bytes(text[text > 0]).decode(), confidence.item()]))
    """
    mobile = keras_vscap.load_model("mobile").export(
        tmp_path / "mobile.tflite", "tflite", quantize="int8", check=[EXAMPLE_PHOTO]
    )
    np.save(tmp_path / "toy.npy", load_photo(photos[0], 224))
    np.save(tmp_path / "example.npy", load_photo(EXAMPLE_PHOTO, 224))
    files = [site / "model.tflite", tmp_path / "toy.npy", mobile.path, tmp_path / "example.npy"]
    toy, (caption, _) = map(json.loads, printed_by(os.environ["OLDEST_RUNTIME"], "-Ic", program, *files).splitlines())
    assert toy == [native[0].text, pytest.approx(native[0].confidence, abs=0.02)]
    # Other int8 kernels round otherwise, which can tip a real model's near ties.
    words = set(keras_vscap.load_model(mobile.path).caption([EXAMPLE_PHOTO])[0].split())
    assert len(words & set(caption.split())) >= len(words) / 2


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_the_smallest_installs_run_an_export(site, photos, native, tmp_path):
    manual = (ROOT / "docs/exporting.md").read_text(encoding="utf-8")
    for_the_call, for_the_command = re.findall(r"^    pip install (ai-edge-litert .*)$", manual, re.MULTILINE)
    python = tmp_path / "venv/bin/python"
    printed_by("uv", "venv", "--python", sys.executable, tmp_path / "venv")
    shutil.copy(site / "model.tflite", tmp_path / "dog.tflite")
    shutil.copy(photos[0], tmp_path / "dog.jpg")

    printed_by("uv", "pip", "install", "--python", python, *for_the_call.split())
    assert printed_by(python, "-Ic", example("exporting.md", "python"), cwd=tmp_path) == f"{native[0].text}\n"
    printed_by("uv", "pip", "install", "--python", python, *for_the_command.split())
    command = ["caption", tmp_path / "dog.jpg", "--model", tmp_path / "dog.tflite"]
    assert native[0].text in printed_by(python, "-m", "keras_vscap.cli", *command, cwd=ROOT)
