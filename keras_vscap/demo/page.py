"""The demo's controls, and what they do."""

from collections.abc import Mapping
from pathlib import Path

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

    def __init__(self, model: Captioner, uploads: Path, options: Mapping[str, object]) -> None:
        self.model, self.uploads, self.options = model, uploads.resolve(), options
        styles = [("any", ""), *((name, name.casefold()) for name in model.schema.styles)]
        with gr.Blocks(title="vscap", analytics_enabled=False) as self.blocks:
            explainer = gr.State()  # each visitor's own
            gr.Markdown(HEADING)
            with gr.Row():
                with gr.Column(scale=3, elem_id="viewer"):
                    view = gr.HTML(html_template=viewer.TEMPLATE, js_on_load=viewer.SCRIPT, apply_default_css=False)
                with gr.Column(scale=2):
                    with gr.Row():
                        raised = self._word_box("Raise", "Words to bring in")
                        suppressed = self._word_box("Suppress", "Words to leave out")
                    hint = "How hard to push. Too much garbles the caption."
                    strength = gr.Slider(1, MAX_STRENGTH, STRENGTH, step=0.5, label="Strength", info=hint)
                    first, hint = str(options.get("style") or "").casefold(), "The kind of sentence to write"
                    style = gr.Radio(styles, value=first, label="Style", info=hint, visible=len(styles) > 1)
                    attributes = gr.Label(label="What the model detects", show_heading=False, elem_id="attributes")

            # One queue, so that an earlier answer never lands on a later one. Values come unchecked, since Gradio
            # would answer a half-typed one with a traceback.
            usual = {"concurrency_id": "model", "preprocess": False, "show_progress": "hidden"}
            controls, results = [style, raised, suppressed, strength], [view, attributes]
            view.upload(self.look, style, [explainer, raised, suppressed, *results], trigger_mode="multiple", **usual)
            changes = [control.change for control in controls]
            gr.on(changes, self.describe, [explainer, *controls], results, trigger_mode="always_last", **usual)

    def _word_box(self, label: str, hint: str) -> gr.Dropdown:
        """With custom values, Enter takes the word as typed, not the first one that contains it."""
        words = list(self.model.attribute_words)
        return gr.Dropdown(
            words, value=[], multiselect=True, allow_custom_value=True, label=label, info=hint, min_width=130
        )

    def look(self, style: str, upload: gr.EventData) -> tuple[object, ...]:
        """A new photo starts without edits, and its likeliest attributes are offered first."""
        try:
            if not Path(upload.stored).resolve().is_relative_to(self.uploads):
                raise InputError(f"{upload.stored} did not arrive. Choose one file of up to {MAX_MEGABYTES} MB.")
            explainer = Explainer(self.model, upload.stored)
        except InputError as error:
            return None, [], [], viewer.alert(str(error).replace(upload.stored, upload.name)), None
        boxes = (gr.update(choices=list(explainer.attributes), value=[]) for _ in range(2))
        return explainer, *boxes, *self.describe(explainer, style, [], [], STRENGTH)

    def describe(
        self, explainer: Explainer | None, style: str, raised: list[str], suppressed: list[str], strength: float | None
    ) -> tuple[object, object]:
        if explainer is None or strength is None:
            return gr.skip(), gr.skip()
        options, problem = {**self.options, "style": style or None}, ""
        try:
            found = explainer.explain(Edits.of(raised, suppressed, strength=strength), **options)
        except InputError as error:
            found, problem = explainer.explain(None, **options), viewer.alert(error)
        return viewer.as_html(found) + problem, found.likeliest()
