"""Serves the demo's page to this computer alone."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from keras_vscap.demo.guard import LOOPBACK, check_port, gradio_middleware, port_error
from keras_vscap.utils.extras import import_extra
from keras_vscap.workflows.loading import Models, load_model


@contextmanager
def serve_demo(
    model: Models = None, *, port: int | None = None, backbone: str | None = None, **options: object
) -> Iterator[str]:
    """Serves a page for trying a model, to this computer alone, until the `with` block ends.

    Args:
        model: A captioner, a run folder, a `.keras` file or a shipped model's name. None is the shipped default.
        port: None takes the first free one from 7860.
        backbone: A local copy of the model's backbone.
        **options: Fields of `DecodingOptions`, such as `beam`. The page starts with their style and steering.

    Yields:
        The page's address.

    Example:
        ```python
        with keras_vscap.serve_demo("mobile") as address:
            input(f"Open {address}, and press Enter to stop.")
        ```
    """
    check_port(port)
    with tempfile.TemporaryDirectory(prefix="vscap-demo-") as uploads, _own_environment(uploads):
        gradio = import_extra("gradio", "demo")  # a missing extra is reported before the model loads
        from keras_vscap.demo import page, viewer
        from keras_vscap.explaining.explainer import Explainer

        # Shows a wrong option or a missing backbone now, and spares the first photo the warm-up.
        explainer = Explainer(load_model(model, backbone=backbone, precision="auto"), Image.new("RGB", (8, 8)))
        explainer.explain(None, **options)
        blocks = page.Page(explainer.model, uploads, options).blocks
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
                max_file_size=f"{page.MAX_MEGABYTES}mb",
                state_session_capacity=20,
                theme=gradio.themes.Default(font=["system-ui", "sans-serif"], spacing_size="sm"),
                css=viewer.CSS,
                app_kwargs={"middleware": [gradio_middleware()]},
            )
        except OSError as error:
            raise port_error(port) from error
        try:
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
