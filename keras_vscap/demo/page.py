"""The demo's controls, and what they do."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gradio as gr

from keras_vscap.decoding.options import DecodingOptions, split_at_commas
from keras_vscap.demo import viewer
from keras_vscap.explaining.editing import MAX_STRENGTH, STRENGTH, Edits
from keras_vscap.explaining.explainer import Explainer
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError

MAX_MEGABYTES = 200
HEADING = "## Caption a photo\nDrop one anywhere, or choose it below. Pick a word to see where the model looked."


class Upload(NamedTuple):
    number: int  # by which the viewer tells an answer about its latest photo from one about an earlier photo
    explainer: Explainer


class Page:
    """`uploads` is Gradio's folder. `options` are `DecodingOptions`, whose style and steering the page starts with."""

    def __init__(self, model: PhotoCaptioner, uploads: str, options: dict[str, object]) -> None:
        self.model, self.uploads, self.options = model, Path(uploads).resolve(), options
        styles = [("any", ""), *((name, name.casefold()) for name in model.styles)]
        # With custom values, Enter takes the word as typed, not the first one that contains it.
        word_box = partial(gr.Dropdown, model.attribute_words, value=[], multiselect=True, allow_custom_value=True)
        # A box of one line would turn a pasted list's line breaks into spaces, and so the list into one phrase.
        list_box = partial(gr.Textbox, max_lines=3, min_width=130)
        given = DecodingOptions.of(options)
        with gr.Blocks(title="vscap", analytics_enabled=False) as self.blocks:
            upload = gr.State()  # each visitor's own
            gr.Markdown(HEADING)
            with gr.Row():
                with gr.Column(scale=3, elem_id="viewer"):
                    view = gr.HTML(
                        viewer.EMPTY, html_template=viewer.TEMPLATE, js_on_load=viewer.SCRIPT, apply_default_css=False
                    )
                with gr.Column(scale=2, elem_id="controls"):
                    with gr.Row():
                        raised = word_box(label="Raise", info="Act as if it saw these", min_width=130)
                        suppressed = word_box(label="Suppress", info="Act as if it did not", min_width=130)
                    hint = "How hard to push. Too much garbles the caption."
                    shown: Literal["hidden", True] = "hidden" if model.has_gate else True
                    strength = gr.Slider(
                        1, MAX_STRENGTH, STRENGTH, step=0.5, label="Strength", info=hint, visible=shown
                    )
                    with gr.Row():
                        ban = list_box(", ".join(given.ban), label="Ban", info="Never write: man, woman")
                        include = list_box(", ".join(given.include), label="Include", info="Always write: red, beach")
                    prefix = gr.Textbox(given.prefix, max_lines=1, label="Prefix", info="The caption's first words")
                    first, hint = str(options.get("style") or "").casefold(), "The kind of sentence to write"
                    style = gr.Radio(styles, value=first, label="Style", info=hint, visible=len(styles) > 1)
                    attributes = gr.Label(label="What the model detects", show_heading=False, elem_id="attributes")

            # What was asked for one photo would be wrong for the next. The browser resets it at once.
            for_one_photo = [raised, suppressed, include, prefix]
            starting_values = json.dumps([control.value for control in for_one_photo])
            view.clear(None, None, for_one_photo, js=f"() => {starting_values}")

            # One queue, so that an earlier answer never lands on a later one. Values come unchecked, since Gradio
            # would answer a half-typed one with a traceback.
            usual: dict[str, Any] = {"concurrency_id": "model", "preprocess": False, "show_progress_on": view}
            seen = view.upload(self.look, None, [upload, raised, suppressed, view], trigger_mode="multiple", **usual)
            inputs = [upload, style, raised, suppressed, strength, ban, include, prefix]
            changes: list[Callable[..., object]] = [seen.then]
            changes += [control.change for control in (style, raised, suppressed, strength)]
            changes += [event for box in (ban, include, prefix) for event in (box.submit, box.blur)]  # not half a word
            for change in changes:
                change(self.describe, inputs, [view, attributes], trigger_mode="always_last", **usual)

    def look(self, event: gr.EventData) -> tuple[object, ...]:
        """Encodes the photo, and offers its likeliest attributes first."""
        try:
            if not Path(event.stored).resolve().is_relative_to(self.uploads):
                raise InputError(f"{event.stored} did not arrive. Choose one file of up to {MAX_MEGABYTES} MB.")
            explainer = Explainer(self.model, event.stored)
        except InputError as error:
            alert = viewer.alert(str(error).replace(event.stored, event.name))
            return None, gr.skip(), gr.skip(), {"photo": event.number, "html": alert}
        choices = [gr.update(choices=list(explainer.attributes)) for _ in range(2)]
        return Upload(event.number, explainer), *choices, gr.skip()

    def describe(
        self,
        upload: Upload | None,
        style: str,
        raised: list[str],
        suppressed: list[str],
        strength: float | None,
        ban: str,
        include: str,
        prefix: str,
    ) -> object:
        """What is typed in a box may be blank, or several words. Edits wait while their strength is empty."""
        if upload is None:
            return gr.skip(), None
        if strength is None and (raised or suppressed):
            return gr.skip()
        number, explainer = upload
        options, problem = {**self.options, "style": style or None}, ""
        steering = {"ban": _listed(ban), "include": _listed(include), "prefix": prefix}
        try:
            edits = None if strength is None else Edits.of(_words(raised), _words(suppressed), strength=strength)
            found = explainer.explain(edits, **options | steering)
        except InputError as error:
            try:
                found, problem = explainer.explain(None, **options | steering), viewer.alert(error)
            except InputError as error:  # no caption is better than one that disregards a ban
                return {"photo": number, "html": viewer.without_caption(explainer.preview, error)}, None
        return {"photo": number, "html": viewer.as_html(found) + problem}, found.likeliest()


def _listed(typed: str) -> list[str]:
    return split_at_commas(typed) if typed.strip() else []


def _words(entries: list[str]) -> list[str]:
    """An attribute is one word, so spaces part them too."""
    return [word for entry in entries for part in _listed(entry) for word in part.split()]
