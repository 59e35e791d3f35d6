"""Real browsers, for the tests of pages."""

import http.client
import json
import shutil
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 760}


@contextmanager
def chromium(*flags):
    """Yields the browser and Playwright's `expect`, or skips the test."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser, playwright.expect


FIREFOX = {"args": ["-headless"], "prefs": {"network.dns.disabled": True}}  # so that it calls none of its services
# Playwright drives only its own builds of these. name: (programs, the WebDriver server first; capabilities)
DRIVERS = {
    "firefox": (["geckodriver", "firefox"], {"moz:firefoxOptions": FIREFOX}),
    "webkit": (["WebKitWebDriver"], {}),  # it needs a display
}


@contextmanager
def webdriver(name):
    """Yields a page in one of `DRIVERS`, or skips the test."""
    programs, capabilities = DRIVERS[name]
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([programs[0], f"--port={port}"]) as server:
        try:
            with closing(WebDriverPage(port, capabilities)) as page:
                yield page
        finally:
            server.terminate()


class WebDriverPage:
    """The few methods of Playwright's page that a test may use in every browser."""

    def __init__(self, port, capabilities):
        def is_listening():
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return True

        self.port, self.session = port, "/session"
        wait_for(is_listening, True)
        self.session += "/" + self.send("", capabilities={"alwaysMatch": capabilities})["sessionId"]

    def send(self, command, method="POST", **arguments):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            body = json.dumps(arguments) if method == "POST" else None
            connection.request(method, self.session + command, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            value = json.load(reply)["value"]
        assert reply.status == 200, value
        return value

    def goto(self, url):
        self.send("/url", url=url)

    def evaluate(self, function, argument=None):
        return self.send("/execute/sync", script=f"return ({function})(...arguments)", args=[argument])

    def close(self):
        self.send("", "DELETE")


def wait_for(read, expected):
    deadline = time.monotonic() + 60
    while (value := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert value == expected, f"{value!r} is not {expected!r}"
