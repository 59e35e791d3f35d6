"""Serves the demo's page to this computer alone."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image

from keras_vscap.utils.extras import import_extra
from keras_vscap.workflows.loading import Models
from tfrecords_tools.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_UPLOAD = "200mb"
# Only what the page needs. Gradio has more routes, and some of them fetch any address that they are given.
ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|(assets|static|svelte)/.*"
    r"|gradio_api/(startup-events|info|app_id|upload|upload_progress|queue/(join|data)|heartbeat/\w+|file=(?!https?:).*))",
    re.IGNORECASE,
)
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
# With this the browser itself refuses anything from elsewhere, whatever a release of Gradio asks for.
POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


@contextmanager
def serve_demo(
    model: Models = None, *, port: int | None = None, backbone: str | None = None, **options: Any
) -> Iterator[str]:
    """Yields the page's address, and serves it until the block ends. `options` are `DecodingOptions`."""
    if port is not None and not 1 <= port <= 65535:
        raise InputError(f"The port must be from 1 to 65535, not {port}.")
    with tempfile.TemporaryDirectory(prefix="vscap-demo-") as uploads, _own_environment(uploads):
        gradio = import_extra("gradio", "demo")  # a missing extra is told before the model loads
        from starlette.middleware import Middleware

        from keras_vscap.demo.page import Page
        from keras_vscap.explaining.explainer import Sight, explainable

        captioner = explainable(model, backbone)
        # Shows a wrong option or a missing backbone now, and spares the first photo the warm-up.
        Sight(captioner, Image.new("RGB", (8, 8))).explain(**options)
        blocks = Page(captioner, **options).blocks
        for block in blocks.blocks.values():
            block.async_move_resource_to_block_cache = _left_in_place
        fonts = {"font": [gradio.themes.Font("system-ui"), gradio.themes.Font("sans-serif")]}
        try:
            try:
                _, address, _ = blocks.launch(
                    server_name=LOOPBACK,
                    server_port=port,
                    share=False,
                    inline=False,
                    quiet=True,
                    prevent_thread_lock=True,
                    footer_links=[],
                    run_history=False,
                    enable_monitoring=False,
                    max_file_size=MAX_UPLOAD,
                    state_session_capacity=20,
                    theme=gradio.themes.Default(**fonts),
                    app_kwargs={"middleware": [Middleware(_guarded)]},
                )
            except OSError as error:
                raise InputError(f"Cannot listen on port {port or 'of its own'}. Choose another --port.") from error
            yield address
        finally:
            blocks.close(verbose=False)


@contextmanager
def _own_environment(uploads: str) -> Iterator[None]:
    """Gradio's variables could share the page or open folders to it, and a proxy would get its check of itself."""
    ours = {"GRADIO_ANALYTICS_ENABLED": "False", "GRADIO_TEMP_DIR": uploads}
    ours["no_proxy"] = ",".join(filter(None, [LOOPBACK, os.environ.get("no_proxy", os.environ.get("NO_PROXY"))]))  # noqa: SIM112
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("GRADIO_") or name in ours}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)


async def _left_in_place(path: str) -> str:
    """Our files are all in Gradio's folder already. Its own method would download one that is named by a URL."""
    return path


def _guarded(app: Callable[..., Any]) -> Callable[..., Any]:
    """ASGI middleware that turns away other sites' pages, names that merely resolve here, and unneeded routes."""
    from starlette.responses import PlainTextResponse

    async def guard(scope: dict[str, Any], receive: Callable[..., Any], send: Callable[..., Any]) -> None:
        async def send_with_policy(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), (b"content-security-policy", POLICY)]
            await send(message)

        allowed = scope["type"] == "lifespan" or _is_ours(scope)
        await (app if allowed else PlainTextResponse("Forbidden", 403))(scope, receive, send_with_policy)

    return guard


def _is_ours(scope: dict[str, Any]) -> bool:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    host = headers.get("host", "")
    same_origin = headers.get("origin") in (None, f"http://{host}")
    return bool(OWN_HOST.fullmatch(host) and same_origin and ROUTES.fullmatch(scope["path"]))
