"""A real browser, for the tests of pages."""

import shutil
from contextlib import contextmanager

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
