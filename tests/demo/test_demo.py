"""The demo, over HTTP and in Chromium. Set VSCAP_SCREENSHOTS to a folder to keep pictures of the page."""

import base64
import io
import os
import re
import socket
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from keras_vscap import CRUR, explain, serve_demo
from keras_vscap.demo.viewer import as_html
from keras_vscap.explaining.explanation import ExplainedWord
from tests.browser import DESKTOP, PHONE, chromium, wait_for
from tests.explaining.toys import AWKWARD, box_model
from tfrecords_tools.errors import InputError

pytest.importorskip("gradio")
httpx = pytest.importorskip("httpx")
expect = pytest.importorskip("playwright.sync_api").expect

DROP = """(target, [name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    const event = type => new DragEvent(type, {dataTransfer, bubbles: true, cancelable: true});
    return ['dragover', 'drop'].some(type => target.dispatchEvent(event(type)));
}"""
IS_UNCOVERED = """box => {
    const {left, top} = box.getBoundingClientRect();
    return document.elementFromPoint(left + 5, top + 5) === box;
}"""


def png(level):
    Image.new("L", (64, 48), level).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


PHOTO, OTHER_PHOTO = png(128), png(200)


@pytest.fixture(scope="module")
def model():
    return box_model(words=("covered", "red", "tired", *AWKWARD), attribute_gate=False)  # so that strength counts


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "photo.png"
    path.write_bytes(PHOTO)
    return path


@pytest.fixture(scope="module")
def address(model, private):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_ALLOWED_PATHS", str(private.parent))
        with serve_demo(model) as served:
            uploads = Path(os.environ["GRADIO_TEMP_DIR"])
            yield served
        assert not uploads.exists() and os.environ["GRADIO_ALLOWED_PATHS"] and "GRADIO_TEMP_DIR" not in os.environ


@pytest.fixture(scope="module")
def browser():
    with chromium() as (browser, _):
        yield browser


@pytest.fixture
def page(browser, address, model, request):
    """Shows PHOTO. Whatever a test does, nothing may fail, become markup or be asked of another host."""
    requests, errors = [], []
    with browser.new_page(viewport=DESKTOP) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        expect(page.get_by_text("Drop a photo here")).to_be_visible()
        page.get_by_label("Photo").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PHOTO})
        shows(page, explain(model, PHOTO))
        yield page
        if folder := os.environ.get("VSCAP_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{request.node.name}.png", animations="disabled")
        assert not errors and not page.locator("img[src=x], .toast-body, .error").count()
        assert all(url.startswith((address, "data:", "blob:")) for url in requests)


def shows(page, explanation):
    expect(page.locator("#caption:visible")).to_have_text(explanation.caption)


def drop(target, name, content):
    assert not target.evaluate(DROP, [name, list(content)]), "the browser would open the file"


def enter(page, box, word):
    page.get_by_label(box).press_sequentially(word)
    page.get_by_label(box).press("Enter")
    page.get_by_label(box).blur()


def pick(page, place):
    """Clicks a word, and returns the one picture that this lays over the photo."""
    page.locator("#viewer label").nth(place).click()
    picture = page.locator("#viewer label img:visible")
    expect(picture).to_be_in_viewport(ratio=0.99)
    assert picture.bounding_box() == page.get_by_alt_text("The photo").bounding_box()
    return Image.open(io.BytesIO(base64.b64decode(picture.get_attribute("src").partition(",")[2])))


def lights_the_box(picture, word):
    """Of PHOTO, which is evenly grey."""
    lit = picture.convert("L").point(lambda level: 255 * (level > 100)).getbbox()
    return np.allclose(lit, np.multiply(word.box, picture.width / 64), atol=3)


def test_it_serves_only_its_own_page_to_this_computer(address, private):
    assert urlsplit(address).hostname == "127.0.0.1"
    with httpx.Client(base_url=address, trust_env=False) as client:
        config = client.get("config")
        assert not config.json()["analytics_enabled"]
        assert config.headers["content-security-policy"].startswith("default-src 'self'")
        for path in (f"gradio_api/file={private}", f"gradio_api/file={address}config", "monitoring"):
            assert client.get(path).status_code == 403
        for headers in ({"host": "other.invalid"}, {"origin": "http://other.invalid"}):
            assert client.get("config", headers=headers).status_code == 403


def test_only_uploads_are_read(address, private):
    def join(**event):
        return client.post("join", json={"data": [], "session_hash": "test", **event})

    with httpx.Client(base_url=f"{address}gradio_api/queue/", trust_env=False, timeout=60) as client:
        by_url = {"path": f"{address}config", "meta": {"_type": "gradio.FileData"}}
        assert join(fn_index=3, data=[None, by_url, [], [], 1, "", "", ""]).status_code == 403
        for stored in (str(private), f"{address}config"):
            join(fn_index=1, event_data={"number": 1, "name": "a.png", "stored": stored}).raise_for_status()
            assert "a.png did not arrive" in client.get("data", params={"session_hash": "test"}).text


def test_a_wrong_port_or_style_is_told_at_the_start(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wrong = {"Choose another": {"port": taken.getsockname()[1]}, "65535": {"port": 0}, "no style": {"style": "x"}}
        for cause, arguments in wrong.items():
            with pytest.raises(InputError, match=cause), serve_demo(model, **arguments):
                pass


def test_only_the_words_that_an_edit_changed_are_marked(model):
    found = explain(model, PHOTO)
    before, after = (
        replace(found, caption=text, words=tuple(map(ExplainedWord, text.split())))
        for text in ("a dog on snow", "a red dog on sand")
    )
    html = as_html(replace(after, unedited=before))
    assert all(marked in html for marked in ("<ins>red</ins>", "<ins>sand</ins>", "<del>snow</del>"))
    assert (html.count("<ins>"), html.count("<del>")) == (2, 1)
    assert "changed no word" in as_html(replace(before, unedited=before))
    assert "leaving out snow, use Ban" in as_html(replace(before, edits={"snow": 0.0, "dog": 1.0, "now": 0.0}))
    assert "no attention" in as_html(explain(box_model(CRUR), PHOTO)) and "no attention" not in as_html(found)


def test_a_phone_shows_photo_words_tags_and_controls_together(page, model):
    page.set_viewport_size(PHONE)
    words = explain(model, PHOTO).words
    expect(page.locator("#viewer label")).to_have_text([f"{word.word} {word.tag}" for word in words])
    for word in model.attribute_words:
        expect(page.locator("#attributes")).to_contain_text(word)
    assert lights_the_box(pick(page, -1), words[-1])
    expect(page.get_by_role("heading", name="Caption a photo")).to_be_in_viewport()
    expect(page.get_by_label("Raise")).to_be_in_viewport()
    page.locator("#attributes").evaluate("last => last.scrollIntoView(false)")
    expect(page.get_by_role("heading", name="Caption a photo")).not_to_be_in_viewport()
    expect(page.get_by_alt_text("The photo")).to_be_in_viewport(ratio=0.99)


def test_a_phones_viewer_is_whole_and_leaves_the_focused_box_free(page):
    page.set_viewport_size(PHONE)
    enter(page, "Raise", "red")
    expect(page.locator("#viewer")).to_contain_text("Without the edits")
    assert page.locator("#viewer section").evaluate("text => text.scrollHeight <= text.clientHeight")
    for box in ("Prefix", "Ban", "Raise"):
        page.locator("#attributes").evaluate("last => last.scrollIntoView(false)")
        page.get_by_label(box).focus()
        wait_for(partial(page.get_by_label(box).evaluate, IS_UNCOVERED), True)


def test_one_word_is_picked_at_a_time_and_can_be_unpicked(page):
    pick(page, 0)
    pick(page, -1)
    page.locator("#viewer label").last.click()
    expect(page.locator("#viewer label img:visible")).to_have_count(0)


def test_a_typed_or_pasted_list_is_split(page, model):
    enter(page, "Raise", "red,tired, covered")
    expect(page.locator("#viewer")).to_contain_text("he edits")
    shows(page, explain(model, PHOTO, raised=["red", "tired", "covered"]))
    page.get_by_label("Ban").fill("red,\ntired")
    expect(page.get_by_label("Ban")).to_have_value("red,\ntired")


def test_a_word_is_taken_as_typed(page, model):
    for box, argument in (("Raise", "raised"), ("Suppress", "suppressed")):
        enter(page, box, "red")
        expect(page.locator(".token")).to_have_text(["red"])
        expect(page.locator("#viewer")).to_contain_text("he edits")
        shows(page, explain(model, PHOTO, **{argument: "red"}))
        page.get_by_label(box).press("Backspace")
        page.get_by_label(box).blur()
        expect(page.locator("#viewer")).not_to_contain_text("he edits")
    enter(page, "Raise", "")
    enter(page, "Raise", "red tire")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'tired'")
    shows(page, explain(model, PHOTO))


def test_steering_holds_and_a_conflict_shows_no_caption(page, model):
    enter(page, "Ban", "Tired, covered")
    enter(page, "Include", "red")
    enter(page, "Prefix", "red red")
    shows(page, explain(model, PHOTO, ban=["tired", "covered"], include="red", prefix="red red"))
    expect(page.locator("#caption")).to_have_text(re.compile("^red red(?!.*(tired|covered))", re.IGNORECASE))
    page.get_by_label("Ban").fill("red")
    page.get_by_label("Ban").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'red' is banned")
    expect(page.locator("#caption")).to_have_count(0)


def test_a_model_with_a_gate_takes_edits_with_no_strength(browser):
    model = box_model(words=("covered", "red", "tired"))
    plain = explain(model, PHOTO)
    edited = explain(model, PHOTO, suppressed=(word := plain.words[0].word))
    assert edited.caption != plain.caption
    with serve_demo(model) as address, browser.new_page(viewport=DESKTOP) as page:
        page.goto(address)
        page.get_by_label("Photo").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PHOTO})
        shows(page, plain)
        enter(page, "Suppress", word)
        shows(page, edited)
        expect(page.get_by_role("spinbutton")).to_have_count(0)


def test_the_last_photo_wins_over_one_that_is_still_loading(page, model):
    held = []
    page.route("**/upload*", lambda route: held.append(route), times=1)
    with page.expect_request("**/upload*"):
        drop(page.get_by_alt_text("The photo"), "slow.png", PHOTO)
    expect(page.locator("#viewer").get_by_role("status")).to_have_text("Reading the photo…")
    drop(page.get_by_role("heading", name="Caption a photo"), "quick.png", OTHER_PHOTO)
    shows(page, explain(model, OTHER_PHOTO))
    with page.expect_request_finished():
        held[0].continue_()
    enter(page, "Raise", "red")  # answered after anything that the slow photo set off
    expect(page.locator("#viewer")).to_contain_text("he edits")
    shows(page, explain(model, OTHER_PHOTO, raised="red"))
    assert explain(model, OTHER_PHOTO, raised="red").caption != explain(model, PHOTO, raised="red").caption


def test_a_running_edit_shows_and_does_not_bring_its_photo_back(page, model):
    edits, uploads = [], []
    page.route("**/join*", lambda route: edits.append(route), times=1)
    page.route("**/upload*", lambda route: uploads.append(route))
    with page.expect_request("**/join*"):
        enter(page, "Prefix", "red red")
    expect(page.get_by_text("Writing the caption…")).to_be_visible()
    page.get_by_label("Ban").fill("tired")
    page.get_by_label("Include").fill("covered")
    before = page.text_content("#caption")
    with page.expect_request("**/upload*"):
        drop(page.get_by_alt_text("The photo"), "b.png", OTHER_PHOTO)
    for box, left in {"Prefix": "", "Include": "", "Ban": "tired"}.items():
        expect(page.get_by_label(box)).to_have_value(left)
    edits[0].continue_()
    expect(page.locator("#caption")).not_to_have_text(before)  # an answer about the old photo has come
    expect(page.get_by_alt_text("The photo")).to_be_hidden()
    uploads[0].continue_()
    shows(page, explain(model, OTHER_PHOTO, ban="tired"))
    expect(page.locator("#viewer").get_by_role("status")).to_have_count(0)


def test_an_edit_made_while_a_photo_loads_is_kept(page, model):
    held = []
    page.route("**/upload*", lambda route: held.append(route), times=1)
    drop(page.get_by_alt_text("The photo"), "slow.png", OTHER_PHOTO)
    expect(page.get_by_text("Reading the photo…")).to_be_visible()
    enter(page, "Raise", "red")
    held[0].continue_()
    expect(page.locator("#viewer")).to_contain_text("he edits")
    shows(page, explain(model, OTHER_PHOTO, raised="red"))


def test_a_word_picked_while_the_style_changes_is_shown(page, model):
    plain, held = explain(model, PHOTO), []
    styled = {style: explain(model, PHOTO, style=style) for style in model.schema.styles}
    style = next(style for style, found in styled.items() if found.caption != plain.caption)
    page.route("**/join*", lambda route: held.append(route), times=1)
    with page.expect_request("**/join*"):
        page.get_by_text(style).click()
    assert lights_the_box(pick(page, -1), plain.words[-1])
    held[0].continue_()
    shows(page, styled[style])
    assert lights_the_box(pick(page, -1), styled[style].words[-1])


def test_an_empty_strength_waits_and_a_wrong_one_is_told(page, model):
    strength = page.get_by_role("spinbutton")
    enter(page, "Raise", "red")
    expect(page.locator("#viewer")).to_contain_text("he edits")
    with page.expect_response("**/join*"):
        strength.fill("")
    page.wait_for_timeout(1000)  # the right answer changes nothing, so there is nothing to wait for
    shows(page, explain(model, PHOTO, raised="red"))
    expect(page.locator("#viewer [role=alert], .error")).to_have_count(0)
    strength.fill("99")
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 32")
    strength.fill("1")
    expect(page.get_by_role("alert")).to_have_count(0)
    shows(page, explain(model, PHOTO, raised="red", strength=1))


def test_a_file_that_is_no_photo_is_named_and_the_next_starts_unedited(page, model):
    enter(page, "Raise", "red")
    drop(page.locator("#attributes"), "<img src=x>.txt", b"some notes")
    expect(page.get_by_role("alert")).to_contain_text("<img src=x>.txt is not a photo")
    expect(page.locator("#caption")).to_have_count(0)
    drop(page.get_by_role("alert"), "b.png", OTHER_PHOTO)
    shows(page, explain(model, OTHER_PHOTO))
    expect(page.locator(".token")).to_have_count(0)
