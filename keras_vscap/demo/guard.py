"""Turns away every request that the demo's own page would not make."""

import json
import re

from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# Gradio has more routes: some serve files, and some fetch any address that they are given.
ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|(assets|static|svelte)/.*"
    r"|gradio_api/(startup-events|info|app_id|upload|queue/(join|data)|heartbeat/\w+))"
)
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # not a name that merely resolves here
# With this the browser itself refuses anything from elsewhere, whatever a release of Gradio asks for.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


async def _guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
    host, route = request.headers.get("host", ""), request.scope["path"]
    same_origin = request.headers.get("origin") in (None, f"http://{host}")
    keys: set[str] = set()
    if route.endswith("/join"):  # Gradio takes any object with a `path` for a file, and downloads it if that is a URL
        json.loads(await request.body(), object_hook=keys.update)
    if not (OWN_HOST.fullmatch(host) and same_origin and ROUTES.fullmatch(route)) or "path" in keys:
        return PlainTextResponse("Forbidden", 403)
    response = await call_next(request)
    response.headers["content-security-policy"] = POLICY
    return response


MIDDLEWARE = Middleware(BaseHTTPMiddleware, dispatch=_guard)
