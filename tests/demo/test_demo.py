"""The demo, over HTTP and in Chromium. Set VSCAP_SCREENSHOTS to a folder to keep pictures of the page."""

import os
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

from keras_vscap import explain, serve_demo
from tfrecords_tools.errors import InputError

httpx = pytest.importorskip("httpx")
pytest.importorskip("gradio")


@pytest.fixture(scope="module")
def model(box_model):
    return box_model()


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "notes.txt"
    path.write_text("private")
    return path


@pytest.fixture(scope="module")
def address(model, private):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_ALLOWED_PATHS", str(private.parent))
        with serve_demo(model) as served:
            uploads = Path(os.environ["GRADIO_TEMP_DIR"])
            yield served
        assert not uploads.exists() and os.environ["GRADIO_ALLOWED_PATHS"] and "GRADIO_TEMP_DIR" not in os.environ


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--no-sandbox"])
        playwright.expect.set_options(timeout=30_000)
        yield browser.new_page(viewport={"width": 1200, "height": 950})
        browser.close()


def test_it_serves_only_its_own_page_to_this_computer(address, private):
    assert urlsplit(address).hostname == "127.0.0.1"
    with httpx.Client(base_url=address, trust_env=False) as client:
        config = client.get("config")
        assert not config.json()["analytics_enabled"]
        assert config.headers["content-security-policy"].startswith("default-src 'self'")
        for path in (f"gradio_api/file={private}", f"gradio_api/file={address}config", "gradio_api/monitoring"):
            assert client.get(path).status_code == 403
        for headers in ({"host": "other.invalid"}, {"origin": "http://other.invalid"}):
            assert client.get("config", headers=headers).status_code == 403


def test_a_file_named_by_a_url_is_not_fetched(address, monkeypatch):
    fetched = []
    monkeypatch.setattr("gradio.processing_utils.async_ssrf_protected_download", lambda *a, **k: fetched.append(a))
    photo = {"path": f"{address}config", "meta": {"_type": "gradio.FileData"}}
    with httpx.Client(base_url=f"{address}gradio_api/queue/", trust_env=False, timeout=60) as client:
        client.post("join", json={"data": [photo], "fn_index": 0, "session_hash": "test"}).raise_for_status()
        assert '"success":false' in client.get("data", params={"session_hash": "test"}).text and not fetched


def test_a_wrong_port_or_style_is_told_at_the_start(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wrong = {"Choose another": {"port": taken.getsockname()[1]}, "65535": {"port": 0}, "no style": {"style": "x"}}
        for cause, arguments in wrong.items():
            with pytest.raises(InputError, match=cause), serve_demo(model, **arguments):
                pass


def test_in_chromium(page, address, model, tmp_path):
    from playwright.sync_api import expect

    photo, requests, errors = tmp_path / "<b>photo.png", [], []
    Image.radial_gradient("L").save(photo)
    (tmp_path / "broken.png").write_text("not a photo")
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    caption, picture = page.get_by_label("Caption"), page.locator("#picture img")

    def photograph(name):
        if folder := os.environ.get("VSCAP_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png", animations="disabled")

    def upload(path):
        expect(page.get_by_text("Click to Upload")).to_be_visible()
        page.locator("input[type=file]").set_input_files(path)

    upload(photo)
    plain = explain(model, photo)
    expect(caption).to_have_value(plain.caption)
    for word in model.attribute_words:
        expect(page.locator("#attributes")).to_contain_text(word)

    bare = picture.get_attribute("src")
    page.get_by_text(f"{plain.words[0].word} · {plain.words[0].tag}").first.click()
    expect(picture).not_to_have_attribute("src", bare)
    expect(page.get_by_role("radio", name=plain.words[0].tag).first).to_be_checked()
    photograph("word")

    trials = ((word, explain(model, photo, raised=word).caption) for word in model.attribute_words)
    word, edited = next((word, text) for word, text in trials if text != plain.caption)
    page.get_by_label("Raise").click()
    page.get_by_role("option", name=word).click()
    page.get_by_label("Raise").blur()
    expect(caption).to_have_value(edited)
    expect(page.get_by_label("Without the edits")).to_have_value(plain.caption)

    trials = ((style, explain(model, photo, raised=word, style=style).caption) for style in model.schema.styles)
    style, styled = next((style, text) for style, text in trials if text != edited)
    page.get_by_text(style).click()
    expect(caption).to_have_value(styled)
    photograph("edited")
    page.locator(".remove-all").click()
    expect(page.get_by_label("Without the edits")).to_have_value("")
    page.get_by_label("Suppress").click()
    page.get_by_role("option", name=word).click()
    page.get_by_label("Suppress").blur()
    expect(page.get_by_label("Without the edits")).not_to_have_value("")

    upload(tmp_path / "broken.png")
    expect(caption).to_have_value(re.compile("is not a photo"))
    photograph("broken")
    upload(photo)
    expect(caption).to_have_value(explain(model, photo, style=style).caption)
    expect(page.get_by_label("Without the edits")).to_have_value("")  # a new photo starts unedited
    assert not errors and not page.locator("img[src=x]").count()
    assert all(url.startswith((address, "data:", "blob:")) for url in requests)
