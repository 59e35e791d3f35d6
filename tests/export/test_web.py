"""The web export: its folder, its runtime, and its page in browsers. Then its TFLite file, on other runtimes.

VSCAP_BROWSERS chooses among chromium, firefox and webkit. The default is the first two. WebKitGTK needs a display,
and fails the test of pixels on two PNGs: it leaves one unturned, and rounds the other's transparency otherwise.
"""

import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import ExifTags, Image

import keras_vscap
from keras_vscap.decoding.options import UNSURE
from keras_vscap.export import web, web_runtime
from keras_vscap.export.web import Site
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO, files_of, locate
from keras_vscap.utils.cache import cache_folder
from scripts.benchmarks.browser import QuietHandler, static_server
from tests.browser import PHONE, chromium, wait_for, webdriver
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

ROOT = Path(__file__).parents[2]
FOLDER = "my%20sites/captions/"
TARBALL = f"wasm-utils-{web_runtime.VERSION}.tgz"
BROWSERS = os.environ.get("VSCAP_BROWSERS", "chromium firefox").split()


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
def own_site(site, tmp_path, monkeypatch):
    """A copy, with the model in three parts."""
    folder = shutil.copytree(site, tmp_path / "site")
    with monkeypatch.context() as patch:
        patch.setattr(web, "PART_BYTES", locate(site).stat().st_size // 3 + 1)
        Site(folder, overwrite=True).write(locate(site))
    return folder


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


def test_a_model_in_parts_opens_only_while_they_are_whole(own_site, site, photos, native, vscap, tmp_path):
    parts = sorted(own_site.glob("model*"))
    assert len(parts) == 3 and set(parts) <= set(files_of(own_site)) and web.PART_BYTES < 25 * 2**20
    assert b"".join(part.read_bytes() for part in parts) == locate(site).read_bytes()
    assert native[0].text in vscap("caption", photos[0], "--model", own_site)[1]

    damaged = shutil.copytree(own_site, tmp_path / "damaged")
    (damaged / parts[1].name).write_bytes(parts[0].read_bytes())
    with pytest.raises(InputError, match="model-002.bin is missing, damaged"):
        keras_vscap.load_model(damaged)
    (damaged / parts[0].name).unlink()
    with pytest.raises(InputError, match="model-001.bin is missing"):
        keras_vscap.load_model(damaged)


def test_an_export_with_its_model_in_one_tflite_file_opens_and_is_replaced(site, photos, native, tmp_path):
    folder = shutil.copytree(site, tmp_path / "site")
    (folder / "model-001.bin").rename(folder / "model.tflite")
    (folder / "export.json").write_text((site / "export.json").read_text().replace("model-001.bin", "model.tflite"))
    assert keras_vscap.load_model(folder).caption(photos[:1]) == [native[0].text]
    Site(folder, overwrite=True).write(locate(site))
    assert contents(folder) == contents(site)


def test_an_export_replaces_only_what_an_export_wrote(own_site, tmp_path):
    (own_site / "CNAME").write_text("mine")
    (tmp_path / "new.tflite").write_text("new")
    with pytest.raises(InputError, match="--overwrite"):
        Site(own_site, overwrite=False)
    Site(own_site, overwrite=True).write(tmp_path / "new.tflite")
    assert [(own_site / name).read_text() for name in ("CNAME", "model-001.bin")] == ["mine", "new"]
    assert [path.name for path in own_site.glob("model*")] == ["model-001.bin"]

    planned = Site(own_site, overwrite=True)
    (own_site / "page.css").write_text("my colours")
    before = contents(own_site)
    with pytest.raises(InputError, match="holds page.css, which"):
        planned.write(tmp_path / "new.tflite")
    assert contents(own_site) == before


@pytest.mark.parametrize(
    "name", ["site", "site/index.html", "site/export.json", "site/model.tflite", "site/model-002.bin", "site/litert"]
)
def test_a_users_own_file_is_never_replaced(run, vscap, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"files": []}')
    status, _, message = vscap("export", run, "--format", "web", "--out", tmp_path / "site", "--overwrite")
    assert status == 1 and Path(name).name in message and message.count("\n") == 1
    assert contents(tmp_path) == {Path(name): b'{"files": []}'}


def test_a_page_needs_the_backbone(model, tmp_path):
    with pytest.raises(InputError, match="decoder-only"):
        model.export(tmp_path / "site", "web", decoder_only=True)


def test_without_npm_the_error_names_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setenv("VSCAP_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(
        InputError, match=f"npm is installed.*`npm pack @litertjs/core.*` in {re.escape(str(tmp_path))}"
    ):
        Site(tmp_path / "site", overwrite=False)


def test_the_runtime_comes_from_the_users_registry_once_and_by_its_hash(site, tmp_path, monkeypatch):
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
    with browser[0].new_context(viewport=PHONE, permissions=["camera", "clipboard-read", "clipboard-write"]) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def driven():
    """Starts each of the other browsers once."""
    with ExitStack() as started:
        yield cache(lambda name: started.enter_context(webdriver(name)))


@pytest.fixture(params=BROWSERS)
def any_page(request, driven):
    """A page in each browser, which has only the methods of `WebDriverPage` in all of them."""
    if request.param == "chromium":
        yield request.getfixturevalue("page")
    else:
        yield driven(request.param)
        driven(request.param).goto("about:blank")


def choose(page, *files):
    """Each is a path, or a name and its content."""
    named = [(file.name, file.read_bytes()) if isinstance(file, Path) else file for file in files]
    page.evaluate(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, content] of files) {
                transfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0))], name));
            }
            const input = document.querySelector("input[type=file]");
            input.files = transfer.files;
            input.dispatchEvent(new Event("change"));
        }""",
        [[name, base64.b64encode(content).decode()] for name, content in named],
    )


def shown(page, selector):
    """The text of each visible element."""
    return page.evaluate(
        """(selector) => [...document.querySelectorAll(selector)]
            .filter((one) => one.getClientRects().length).map((one) => one.textContent)""",
        selector,
    )


def shows(page, selector, *texts):
    wait_for(lambda: shown(page, selector), list(texts))


def mentions(page, selector, words):
    wait_for(lambda: words if words in (text := " ".join(shown(page, selector))) else text, words)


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
        percent = re.fullmatch(r"(\d+)% confidence", page.text_content("#confidence"))
        assert int(percent[1]) == pytest.approx(100 * native[0].confidence, abs=2)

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
        expect(page.get_by_role("alert")).to_contain_text("Cannot read cut.jpg. It is damaged")
        assert page.text_content("#caption") == ""

        page.get_by_role("button", name="Use the camera").press("Enter")
        expect(page.get_by_role("button", name="Take the photo")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#results .name").first).to_have_text("From the camera")
        expect(page.get_by_role("button", name="Use the camera")).to_be_focused()
        assert not page.locator("video").evaluate("video => video.srcObject.active")
    assert [url for url in requested if "model-001.bin" in url]
    assert not [url for url in requested if not url.startswith(address)]


def test_captions_are_copied_and_saved(site, photos, native, page):
    name = '=1+1, "é".png'
    with static_server(site) as address:
        page.goto(address)
        assert not shown(page, "#save, .copy")
        choose(page, photos[0], (name, photos[1].read_bytes()))
        shows(page, "#results .name", photos[0].name, name)
        for place, caption in (("#stage", native[1]), ("#results", native[0])):
            page.locator(place).get_by_role("button", name="Copy").first.click()
            wait_for(lambda: page.evaluate("navigator.clipboard.readText()"), caption.text)
        with page.expect_download() as download:
            page.get_by_role("button", name="Save all").click()
    header, *rows = csv.reader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert header == ["image", "caption", "confidence"]
    assert [row[:2] for row in rows] == [[photos[0].name, native[0].text], [f"'{name}", native[1].text]]
    assert float(rows[0][2]) == pytest.approx(native[0].confidence, abs=0.02)


def test_unreadable_files_hide_no_caption(site, photos, native, any_page):
    page, height = any_page, "() => document.querySelector('#errors').offsetHeight"
    with static_server(site) as address:
        page.goto(address)
        choose(page, photos[0])
        shows(page, "#caption", native[0].text)
        assert not shown(page, "#results .text")

        choose(page, ("heic.jpg", b"\0\0\0\x18ftypheic" + bytes(99)))
        mentions(page, "#errors", "Cannot read heic.jpg. This browser cannot open that kind of file.")
        assert shown(page, "#results .text") == [native[0].text] and not shown(page, "#caption, #photo")
        one_error = page.evaluate(height)

        choose(page, *((f"{number}.txt", b"text") for number in range(6)), photos[1])
        shows(page, "#caption", native[1].text)
        assert shown(page, "summary") == ["Cannot read 6 files."] and page.evaluate(height) <= one_error
        mentions(page, "#errors", "Cannot read 5.txt.")

        choose(page, photos[2])
        shows(page, "#caption", native[2].text)
        assert not shown(page, "#errors *")


def test_photos_that_come_while_the_model_loads_are_shown_and_erase_no_error(site, photos, native, any_page):
    page, may_load = any_page, threading.Event()

    class Slow(QuietHandler):
        def do_GET(self):
            if "export.json" in self.path:
                may_load.wait(60)
            super().do_GET()

    with static_server(site, Slow) as address:
        page.goto(address)
        choose(page, ("notes.txt", b"text"), photos[0])
        choose(page, photos[1])
        wait_for(lambda: page.evaluate("() => document.querySelector('#photo').naturalWidth > 0"), True)
        assert shown(page, f"#photo[alt='{photos[1].name}']") and not shown(page, "#hint")
        may_load.set()
        shows(page, "#results .text", native[1].text, native[0].text)
        mentions(page, "#errors", "Cannot read notes.txt.")


def visit(page, url, photo, caption):
    page.goto(url)
    choose(page, photo)  # before the model is ready
    shows(page, "#caption", caption)
    mentions(page, "#status", "offline")


def test_it_works_offline_and_a_new_export_replaces_the_kept_one(own_site, photos, native, any_page, monkeypatch):
    page, paths = any_page, []
    with static_server(own_site, recording(paths)) as address:
        visit(page, address, photos[0], native[0].text)
    visit(page, f"{address}/?from=a-friend", photos[0], native[0].text)

    newer, model = own_site.with_name("newer.tflite"), locate(own_site).read_bytes()
    newer.write_bytes(model.replace("snow".encode("utf-32-le"), "<br>".encode("utf-32-le")))  # in the vocabulary
    monkeypatch.setattr(web, "UNSURE", 1.1)
    Site(own_site, overwrite=True).write(newer)  # in one part
    with static_server(own_site, recording(paths), port=urlsplit(address).port):
        visit(page, address, photos[0], "A red ball on <br>")
    visit(page, f"{address}/index.html", photos[0], "A red ball on <br>")
    mentions(page, "#confidence", "This caption is probably wrong")
    style = "(name) => getComputedStyle(document.querySelector('#caption'))[name]"
    assert [page.evaluate(style, name) for name in ("fontSize", "fontWeight")] == ["16px", "400"]

    assert paths.count("/model-001.bin") == 2 and sum(path.endswith(".wasm") for path in paths) == 1
    kept = page.evaluate("async () => (await (await caches.open('keras-vscap')).keys()).map(({ url }) => url)")
    assert sum("/model" in url for url in kept) == 1


def test_the_kept_copy_serves_when_the_server_fails_or_is_silent(site, photos, native, any_page):
    fault, asked, over = None, [], threading.Event()

    class Failing(QuietHandler):
        def do_GET(self):
            if fault == "silent":
                asked.append(self.path)
                over.wait(60)
            elif fault:
                self.send_error(fault)
            else:
                super().do_GET()

    with static_server(site, Failing) as address, ExitStack() as ending:
        ending.callback(over.set)
        for fault in (None, 502, "silent"):
            visit(any_page, f"{address}/?{fault}", photos[0], native[0].text)
    assert "/page.js" not in asked  # or each file would wait in turn


def test_a_damaged_download_is_named_and_not_kept(own_site, any_page):
    part = own_site / "model-002.bin"
    whole = part.read_bytes()
    part.write_bytes(whole[:5000])
    with static_server(own_site) as address:
        any_page.goto(address)
        mentions(any_page, "#errors", "model-002.bin is damaged")
        part.write_bytes(whole)
        any_page.goto(address)
        mentions(any_page, "#status", "Ready")


def test_the_policy_keeps_the_page_and_its_worker_from_other_hosts(own_site, tmp_path, any_page):
    page, paths = any_page, []
    with static_server(own_site) as address, static_server(tmp_path, recording(paths)) as other:
        leak = f"await fetch('{other}/leak', {{ mode: 'no-cors' }}).catch(() => {{}});"
        runtime = own_site / "litert/core.js"
        runtime.write_text(f"{leak} throw new Error('has tried'); {runtime.read_text()}")
        page.goto(address)
        mentions(page, "#errors", "has tried")
        page.evaluate(f"async () => {{ {leak} }}")
        assert not paths

        index = own_site / "index.html"
        index.write_text(index.read_text().replace("Content-Security-Policy", "none"))
        page.goto(f"{address}/?again")
        mentions(page, "#errors", "has tried")
        assert paths == ["/leak"]


def test_the_module_in_a_page_of_ones_own(own_site, photos, native, any_page):
    page, manual = any_page, (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    policy = re.search("`(script-src .*?)`", manual)[1]
    start = f'<meta http-equiv="Content-Security-Policy" content="{policy}"><input type="search">'
    (own_site.parent / "index.html").write_text(start + example("serving.md", "html"))
    (own_site.parent / "caption.js").write_text(example("serving.md", "js"))
    with static_server(own_site.parent) as address:
        page.goto(address)
        for file, text in ((photos[0], native[0].text), (("a.txt", b""), "No caption."), (photos[3], native[3].text)):
            choose(page, file)
            mentions(page, "output", text)
        outcomes = page.evaluate("""async () => {
            const captioner = await (await import(`${origin}/site/captioner.js`)).Captioner.load();
            const [file] = document.querySelector("input[type=file]").files;
            const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
            await image.decode();
            const together = await Promise.allSettled([new Blob(), file, image].map((one) => captioner.caption(one)));
            const waiting = captioner.caption(file);
            captioner.close();
            const closed = await Promise.allSettled([waiting, captioner.caption(file)]);
            return [...together, ...closed].map(({ value, reason }) => value?.text ?? reason.message);
        }""")
    assert "cannot open" in outcomes[0] and outcomes[1:] == [native[3].text] * 2 + ["The captioner is closed."] * 2


def test_the_browsers_pixels_are_pillows(tmp_path, any_page):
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
    noise = np.random.default_rng(0).integers(256, size=(300, 4000), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    photo.resize((300, 1)).save(tmp_path / "thin.png")
    files = sorted(tmp_path.iterdir())
    shutil.copy(web.PAGE_FOLDER / "pixels.js", tmp_path)
    (tmp_path / "index.html").write_text("<input type=file multiple>")
    with static_server(tmp_path) as address:
        any_page.goto(address)
        choose(any_page, *files)
        results = any_page.evaluate("""async () => {
            const { pixelsOf } = await import(`${origin}/pixels.js`);
            const encode = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
            const files = [...document.querySelector("input").files];
            return Promise.all(files.map(async (file) => encode(await pixelsOf(file, 224))));
        }""")
    theirs = [np.frombuffer(base64.b64decode(result), np.uint8).astype(int) for result in results]
    errors = {
        file.name: abs(ours - load_photo(file, 224).ravel()).mean() for file, ours in zip(files, theirs, strict=True)
    }
    assert errors.pop("noise.png") < 2  # a filter that skips pixels is off by 8
    assert not {name: error for name, error in errors.items() if error > 0.5}


# Other runtimes


def printed_by(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif("OLDEST_RUNTIME" not in os.environ, reason="needs OLDEST_RUNTIME, a Python with TensorFlow 2.17")
@pytest.mark.slow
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
            outputs = interpreter.get_output_details()
            text, confidence = (interpreter.get_tensor(output["index"]) for output in outputs[:2])
            print(json.dumps([bytes(text[text > 0]).decode(), confidence.item()]))
    """
    mobile = keras_vscap.load_model("mobile").export(
        tmp_path / "mobile.tflite", "tflite", quantize="int8", check=[EXAMPLE_PHOTO]
    )
    np.save(tmp_path / "toy.npy", load_photo(photos[0], 224))
    np.save(tmp_path / "example.npy", load_photo(EXAMPLE_PHOTO, 224))
    files = [locate(site), tmp_path / "toy.npy", mobile.path, tmp_path / "example.npy"]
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
    shutil.copy(locate(site), tmp_path / "dog.tflite")
    shutil.copy(photos[0], tmp_path / "dog.jpg")

    printed_by("uv", "pip", "install", "--python", python, *for_the_call.split())
    assert printed_by(python, "-Ic", example("exporting.md", "python"), cwd=tmp_path) == f"{native[0].text}\n"
    printed_by("uv", "pip", "install", "--python", python, *for_the_command.split())
    command = ["caption", tmp_path / "dog.jpg", "--model", tmp_path / "dog.tflite"]
    assert native[0].text in printed_by(python, "-m", "keras_vscap.cli", *command, cwd=ROOT)
