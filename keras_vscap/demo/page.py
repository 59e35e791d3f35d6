"""The demo's controls, and what they do."""

from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from keras_vscap.demo import viewer
from keras_vscap.explaining.editing import MAX_STRENGTH, STRENGTH, Edits
from keras_vscap.explaining.explainer import Explainer
from keras_vscap.models.captioner import Captioner
from tfrecords_tools.errors import InputError

MAX_MEGABYTES = 200
HEADING = "## Caption a photo\nDrop one anywhere, or choose it below. Pick a word to see where the model looked."


class Page:
    """`uploads` is Gradio's folder. `options` are `DecodingOptions`, whose style the page starts with."""

    def __init__(self, model: Captioner, uploads: str, options: dict[str, object]) -> None:
        self.model, self.uploads, self.options = model, Path(uploads).resolve(), options
        styles = [("any", ""), *((name, name.casefold()) for name in model.schema.styles)]
        # With custom values, Enter takes the word as typed, not the first one that contains it.
        word_box = partial(gr.Dropdown, model.attribute_words, value=[], multiselect=True, allow_custom_value=True)
        with gr.Blocks(title="vscap", analytics_enabled=False) as self.blocks:
            explainer = gr.State()  # each visitor's own
            gr.Markdown(HEADING)
            with gr.Row():
                with gr.Column(scale=3, elem_id="viewer"):
                    view = gr.HTML(html_template=viewer.TEMPLATE, js_on_load=viewer.SCRIPT, apply_default_css=False)
                with gr.Column(scale=2):
                    with gr.Row():
                        raised = word_box(label="Raise", info="Words to bring in", min_width=130)
                        suppressed = word_box(label="Suppress", info="Words to leave out", min_width=130)
                    hint = "How hard to push. Too much garbles the caption."
                    strength = gr.Slider(1, MAX_STRENGTH, STRENGTH, step=0.5, label="Strength", info=hint)
                    first, hint = str(options.get("style") or "").casefold(), "The kind of sentence to write"
                    style = gr.Radio(styles, value=first, label="Style", info=hint, visible=len(styles) > 1)
                    attributes = gr.Label(label="What the model detects", show_heading=False, elem_id="attributes")

            # One queue, so that an earlier answer never lands on a later one. Values come unchecked, since Gradio
            # would answer a half-typed one with a traceback.
            usual: dict[str, Any] = {"concurrency_id": "model", "preprocess": False, "show_progress": "hidden"}
            photo, results = [explainer, raised, suppressed, view], [view, attributes]
            view.clear(self.forget, None, [*photo, attributes], trigger_mode="multiple", **usual)
            seen = view.upload(self.look, None, photo, trigger_mode="multiple", **usual)
            inputs = [explainer, style, raised, suppressed, strength]
            for change in (seen.then, style.change, raised.change, suppressed.change, strength.change):
                change(self.describe, inputs, results, trigger_mode="always_last", **usual)

    def forget(self) -> tuple[object, ...]:
        """As a new photo starts to upload, the last one goes, and its edits with it."""
        return None, [], [], viewer.READING, None

    def look(self, upload: gr.EventData) -> tuple[object, ...]:
        """Encodes the photo, and offers its likeliest attributes first."""
        try:
            if not Path(upload.stored).resolve().is_relative_to(self.uploads):
                raise InputError(f"{upload.stored} did not arrive. Choose one file of up to {MAX_MEGABYTES} MB.")
            explainer = Explainer(self.model, upload.stored)
        except InputError as error:
            return None, gr.skip(), gr.skip(), viewer.alert(str(error).replace(upload.stored, upload.name))
        return explainer, *(gr.update(choices=list(explainer.attributes)) for _ in range(2)), gr.skip()

    def describe(
        self, explainer: Explainer | None, style: str, raised: list[str], suppressed: list[str], strength: float | None
    ) -> object:
        """What is typed in a box may be blank, or several words. Edits wait while their strength is empty."""
        if explainer is None or (strength is None and (raised or suppressed)):
            return gr.skip()
        options, problem = {**self.options, "style": style or None}, ""
        try:
            words = " ".join(raised).split(), " ".join(suppressed).split()
            found = explainer.explain(None if strength is None else Edits.of(*words, strength=strength), **options)
        except InputError as error:
            found, problem = explainer.explain(None, **options), viewer.alert(error)
        return viewer.as_html(found) + problem, found.likeliest()
