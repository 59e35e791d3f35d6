"""`vscap review`, in a real browser."""

import http.client
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from PIL import Image

import keras_vscap
from keras_vscap.demo.review_server import ReviewServer
from keras_vscap.workflows.checking import Checking
from tests.browser import PHONE, chromium
from tfrecords_tools.captions.caption_table import CaptionTable, TableRow

MARKUP = "<img src=x onerror=\"document.title='run'\">"
ROWS = [("a.jpg", "Sure", "0.9"), ("b.tiff", MARKUP, "0.1"), ("gone.jpg", "Lost", "0.2"), ("c.png", "Middling", "0.5")]


@pytest.fixture
def table(tmp_path):
    for name in ("a.jpg", "b.tiff", "c.png"):
        Image.new("RGB", (900, 1200), "teal").save(tmp_path / name)
    CaptionTable(tmp_path / "all.csv", fresh=True).write(TableRow(*cells).stamped("m1") for cells in ROWS)
    return tmp_path / "all.csv"


@pytest.fixture
def server(table):
    with ReviewServer(table) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with browser[0].new_context(viewport=PHONE) as context:
        yield context.new_page()


@pytest.fixture
def expect(browser):
    return browser[1]


def checked(table):
    return {row.image: row.caption for row in CaptionTable.open(table).rows() if row.is_checked}


def test_a_pass_by_keyboard_that_ends_in_a_kill(table, page, expect):
    command = [sys.executable, "-m", "keras_vscap.cli", "review", table]
    environment = os.environ | {"PYTHONPATH": str(Path(keras_vscap.__file__).parents[1])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            page.goto(process.stdout.readline())
            box = page.get_by_label("Caption", exact=True)
            expect(box).to_have_value(MARKUP)
            expect(page.locator("#photo")).to_have_js_property("naturalWidth", 900)
            for part in ("#photo", "#caption", "#accept"):
                expect(page.locator(part)).to_be_in_viewport(ratio=1)
            page.keyboard.press("Control+a")
            page.keyboard.type("=Zwei Männer")
            page.keyboard.press("Enter")
            expect(box).to_have_value("Middling")
            expect(page.locator("#notice")).to_contain_text("gone.jpg")
            expect(page.locator("#count")).to_have_text("1 of 4 done")

            page.keyboard.press("PageUp")
            expect(box).to_have_value("=Zwei Männer")
            page.keyboard.press("PageDown")
            expect(box).to_have_value("Middling")
            page.keyboard.press("Enter")
            expect(box).to_have_value("Sure")
        finally:
            process.kill()
    assert checked(table) == {"b.tiff": "=Zwei Männer", "c.png": "Middling"} and "'=Zwei" in table.read_text()
    page.keyboard.type("ly")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Not saved")
    expect(box).to_have_value("Surely")
    assert page.title() == "Check captions"


def test_a_change_under_the_page_is_noticed_and_kept(table, server, page, expect):
    def change(old, new):
        table.write_bytes(table.read_bytes().replace(old, new))

    page.goto(server.address)
    box = page.locator("#caption")
    expect(box).to_have_value(MARKUP)
    change(b"Sure", b"From the spreadsheet")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("changed by another program")
    assert checked(table) == {"a.jpg": "From the spreadsheet", "b.tiff": MARKUP}

    change(b"Middling", b"Theirs")
    box.fill("Mine")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("now reads “Theirs”")
    expect(box).to_have_value("Mine")
    assert checked(table)["c.png"] == "Theirs"
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_have_text("No unchecked row has its photo.")
    assert checked(table)["c.png"] == "Mine"
    page.get_by_role("button", name="Back").click()
    expect(box).to_have_value("From the spreadsheet")


def test_it_starts_where_the_last_pass_ended(table):
    Checking(table).accept("b.tiff", shown=(MARKUP, ""), typed=("Mine", "cat"))
    again = Checking(table)
    view = again.view(unchecked=True)
    assert (view["image"], view["done"]) == ("c.png", 1)
    assert again.view(view["position"] - 1, step=-1)["keywords"] == "cat"


def test_odd_confidences_and_rows_with_no_photo_upset_neither_order_nor_count(table):
    table.write_text('image,caption,confidence\na.jpg,A,NaN\n \n,A note,\nc.png,C,50%\nb.tiff,B,"0,6"\n')
    checking = Checking(table)
    assert [checking.view(position)["caption"] for position in range(3)] == ["C", "B", "A"]
    assert (checking.view()["done"], checking.view()["total"]) == (0, 3)


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("GET", "/", {"host": "elsewhere.invalid"}),
        ("POST", "/move", {"origin": "http://elsewhere.invalid"}),
        ("GET", "/all.csv", {}),
        ("GET", "/photo/../a.jpg", {}),
    ],
)
def test_only_the_pages_own_requests_are_answered(server, method, path, headers):
    assert server.server_address[0] == "127.0.0.1"
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request(method, path, headers=headers)
    assert connection.getresponse().status == 403
    connection.close()


def test_a_wrong_table_or_port_is_one_line(vscap, table, server):
    assert "Choose another --port" in vscap("review", table, "--port", server.server_port)[2]
    table.write_text("name,text\n")
    status, _, err = vscap("review", table)
    assert (status, len(err.splitlines())) == (1, 1) and "vscap caption --csv" in err
