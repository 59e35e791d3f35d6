"""Serves the page for checking a table's captions, to this computer alone."""

import io
import json
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from keras_vscap.demo.guard import LOOPBACK, POLICY, check_port, is_own_request, port_error
from keras_vscap.workflows.checking import Checking, View
from tfrecords_tools.captions.caption_table import TableChanged
from tfrecords_tools.errors import InputError

PAGE_FOLDER = Path(__file__).with_name("review_page")
PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
PHOTO_ROUTE = re.compile(r"/photo/(\d{1,9})/(\d{1,9})")  # a reading and a position, so no request names a file
PHOTO_SIDE = 1600
CHANGED = "The table was changed by another program, and has been read again."


class ReviewServer(ThreadingHTTPServer):
    """Listens from when it is made. `serve_forever` answers.

    Args:
        table: A table that `vscap caption --csv` wrote.
        port: None takes any free one.
    """

    def __init__(self, table: Path, port: int | None = None) -> None:
        check_port(port)
        self.checking, self.lock = Checking(table), threading.Lock()
        try:
            super().__init__((LOOPBACK, port or 0), _Handler)
        except OSError as error:
            raise port_error(port) from error
        self.address = f"http://{LOOPBACK}:{self.server_port}/"

    def handle_error(self, *_: object) -> None:
        """A browser drops the connection of a photo that it no longer wants, which is worth no traceback."""

    def move(self, request: dict[str, Any]) -> View:
        """Saves what the page has `typed`, if anything, and gives the row that is `step` from the one that it shows."""
        checking, shown, step = self.checking, request.get("shown"), request.get("step", 1)
        checking.refresh()
        if not shown:
            return checking.view(unchecked=True)
        if typed := request.get("typed"):
            try:
                checking.accept(shown["image"], _texts(shown), _texts(typed))
            except TableChanged as error:
                checking.refresh()
                view = checking.view(checking.position_of(shown["image"]))
                return view | {"notice": f"{error} Your text is not saved yet: “{typed['caption']}”", "refused": True}
        if shown["reading"] != checking.reading:
            return checking.view(unchecked=True) | {"notice": CHANGED}
        return checking.view(shown["position"] + step, step, unchecked=bool(typed))


def _texts(row: dict[str, str]) -> tuple[str, str]:
    return row["caption"], row["keywords"]


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer

    def do_GET(self) -> None:
        if self._is_own() and self.path in PAGE_FILES:
            name, kind = PAGE_FILES[self.path]
            self._send((PAGE_FOLDER / name).read_bytes(), f"{kind}; charset=utf-8")
        elif self._is_own() and (route := PHOTO_ROUTE.fullmatch(self.path)):
            self._send_photo(reading=int(route[1]), position=int(route[2]))
        else:
            self._refuse("Forbidden", HTTPStatus.FORBIDDEN)

    def do_POST(self) -> None:
        if not self._is_own() or self.path != "/move":
            self._refuse("Forbidden", HTTPStatus.FORBIDDEN)
            return
        try:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            with self.server.lock:
                view = self.server.move(request)
        except (InputError, OSError) as error:
            self._refuse(str(error), HTTPStatus.CONFLICT)
        except (ValueError, TypeError, KeyError, AttributeError):
            self._refuse("The request is not understood. Reload the page.", HTTPStatus.BAD_REQUEST)
        else:
            self._send(json.dumps(view).encode(), "application/json")

    def _send_photo(self, reading: int, position: int) -> None:
        """Always as a JPEG, since browsers show neither HEIC nor TIFF."""
        from tfrecords_tools.photos import open_photo  # the page need not wait for the decoders

        try:
            with self.server.lock:
                if reading != self.server.checking.reading:
                    raise InputError(CHANGED)
                path = self.server.checking.photo(position)
            photo = open_photo(path)
        except (InputError, IndexError) as error:
            self._refuse(str(error), HTTPStatus.NOT_FOUND)
            return
        photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        photo.save(encoded := io.BytesIO(), "JPEG", quality=85)
        self._send(encoded.getvalue(), "image/jpeg")

    def _is_own(self) -> bool:
        return is_own_request(self.headers["host"], self.headers["origin"])

    def _refuse(self, reason: str, status: HTTPStatus) -> None:
        self._send(reason.encode(errors="replace"), "text/plain; charset=utf-8", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.send_header("cache-control", "no-store")
        self.send_header("content-security-policy", POLICY)
        self.send_header("cross-origin-resource-policy", "same-origin")  # or another site could show the photos
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        """Requests are not worth a line each."""
