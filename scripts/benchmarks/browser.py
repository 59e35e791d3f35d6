"""Captions a split in Chromium and with the same file natively, and gives both CIDErs and the time for a photo.

python -m scripts.benchmarks.browser SITE DATA [--split val] [--photos N]

SITE is from `vscap export --format web`. A photo's time runs from its file to its caption, so it includes decoding
and resizing. Use a quiet machine.
"""

import argparse
import shutil
import statistics
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from keras_vscap import Scorer, load_model
from tfrecords_tools.manifest import Manifest

LOAD = "async () => { window.captioner = await (await import('./captioner.js')).Captioner.load(); }"
CAPTION_ALL = """async (input) => {
    const results = [];
    for (const file of input.files) {
        const started = performance.now();
        results.push({ ...await captioner.caption(file), milliseconds: performance.now() - started });
    }
    return results;
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def static_server(folder, handler=QuietHandler, port=0):
    """Yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", port), partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def processor_seconds(browser):
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)


def caption_in_chromium(site, photos):
    """Returns each photo's result, and the processor time of all of the browser's processes."""
    from playwright.sync_api import sync_playwright

    with static_server(site) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"))
        page = browser.new_page()
        page.goto(f"{address}/export.json")  # any page of that origin, but the one that would load a second model
        page.set_content("<input type=file multiple>")
        page.set_input_files("input", photos)
        page.evaluate(LOAD)
        started = processor_seconds(browser)
        return page.eval_on_selector("input", CAPTION_ALL), processor_seconds(browser) - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--photos", type=int, help="only the split's first so many")
    arguments = parser.parse_args()

    manifest = Manifest.read(arguments.data)
    entries = list(manifest.entries(arguments.split))[: arguments.photos]
    references = {entry.image: entry.captions for entry in entries}
    photos = [Path(manifest.photos) / image for image in references]
    results, seconds = caption_in_chromium(arguments.site, photos)
    in_browser = [result["text"] for result in results]
    native = load_model(arguments.site).caption(photos)

    scorer = Scorer(references)
    for name, captions in (("Native", native), ("Chromium", in_browser)):
        print(f"{name}: CIDEr {scorer.score(dict(zip(references, captions, strict=True))).scores['CIDEr']:.2f}")
    print(f"The same caption: {sum(map(str.__eq__, native, in_browser))} of {len(photos)}")
    times = [result["milliseconds"] for result in results]
    print(
        f"A photo: median {statistics.median(times):.0f} ms, least {min(times):.0f} ms, first {times[0]:.0f} ms; "
        f"{1000 * seconds / len(photos):.0f} ms of processor time"
    )


if __name__ == "__main__":
    main()
