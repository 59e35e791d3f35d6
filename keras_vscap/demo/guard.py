"""Keeps our servers to this computer, and turns away every request that their own pages would not make."""

import json
import re
from typing import TYPE_CHECKING

from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from starlette.middleware import Middleware

LOOPBACK = "127.0.0.1"
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # not a name that merely resolves here
# With this the browser itself refuses anything from elsewhere, whatever a release of Gradio asks for.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
# Gradio has more routes: some serve files, and some fetch any address that they are given.
GRADIO_ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|(assets|static|svelte)/.*"
    r"|gradio_api/(startup-events|info|app_id|upload|queue/(join|data)|heartbeat/\w+))"
)


def check_port(port: int | None) -> None:
    if port is not None and not 1 <= port <= 65535:
        raise InputError(f"The port must be from 1 to 65535, not {port}.")


def port_error(port: int | None) -> InputError:
    return InputError(f"Cannot listen on port {port or 'of its own'}. Choose another --port.")


def is_own_request(host: str | None, origin: str | None) -> bool:
    return bool(OWN_HOST.fullmatch(host or "")) and origin in (None, f"http://{host}")


def gradio_middleware() -> "Middleware":
    # Starlette comes with the demo's extra, which the review page does without.
    from starlette.middleware import Middleware
    from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse, Response

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        route = request.scope["path"]
        keys: set[str] = set()
        if route.endswith("/join"):  # Gradio takes any object with a `path` for a file, and downloads a URL
            json.loads(await request.body(), object_hook=keys.update)
        is_own = is_own_request(request.headers.get("host"), request.headers.get("origin"))
        if not (is_own and GRADIO_ROUTES.fullmatch(route)) or "path" in keys:
            return PlainTextResponse("Forbidden", 403)
        response = await call_next(request)
        response.headers["content-security-policy"] = POLICY
        return response

    return Middleware(BaseHTTPMiddleware, dispatch=guard)
