"""The demo's page. Users' text goes only into components that show it as text."""

from typing import Any

from keras_vscap.explaining.editing import MAX_STRENGTH, STRENGTH, Edits
from keras_vscap.explaining.explainer import Sight
from keras_vscap.explaining.explanation import Explanation
from keras_vscap.explaining.pictures import fitted, highlight
from keras_vscap.models.captioner import Captioner
from keras_vscap.utils.extras import import_extra
from tfrecords_tools.errors import InputError

gr = import_extra("gradio", "demo")

PICTURE_SIZE = 800
NO_STYLE = ""


class Page:
    """`options` are `DecodingOptions`. Their style is the one that the page starts with."""

    def __init__(self, model: Captioner, **options: Any) -> None:
        self.model, self.options = model, options
        with gr.Blocks(title="vscap", analytics_enabled=False) as self.blocks:
            self._lay_out()
            self._connect()

    def _lay_out(self) -> None:
        # Each visitor's own: the photo's sight, or why there is none, and its explanation.
        self.sight, self.explanation = gr.State("Drop in a photo first."), gr.State()
        styles = {name.casefold(): name for name in self.model.schema.styles}
        with gr.Row():
            with gr.Column(scale=3):
                # A file, not an image, so that it is read by the same rule as everywhere else.
                self.upload = gr.File(label="Photo", type="binary", height=150)
                self.caption = gr.Textbox(label="Caption", interactive=False)
                self.word = gr.Radio([], label="Pick a word to see where the model looked", interactive=True)
                self.picture = gr.Image(
                    show_label=False, interactive=False, format="jpeg", height=440, buttons=[], elem_id="picture"
                )
            with gr.Column(scale=2):
                self.style = gr.Radio(
                    [("any", NO_STYLE), *((name, name) for name in styles.values())],
                    value=styles.get((self.options.get("style") or "").casefold(), NO_STYLE),
                    label="Style",
                    visible=bool(styles),
                )
                self.raised, self.suppressed = (
                    gr.Dropdown(list(self.model.attribute_words), value=[], multiselect=True, label=label)
                    for label in ("Raise", "Suppress")
                )
                self.strength = gr.Slider(1, MAX_STRENGTH, STRENGTH, step=0.5, label="Strength")
                self.unedited = gr.Textbox(label="Without the edits", interactive=False)
                self.attributes = gr.Label(label="Detected attributes", show_heading=False, elem_id="attributes")

    def _connect(self) -> None:
        controls = [self.raised, self.suppressed, self.strength, self.style]
        results = [self.explanation, self.caption, self.unedited, self.word, self.picture, self.attributes]
        # One queue, so that an answer to an earlier event never lands on top of a later one's.
        usual = {"concurrency_id": "model", "trigger_mode": "always_last", "show_progress": "minimal"}
        seen = self.upload.upload(self.look, self.upload, [self.upload, self.sight, *controls[:2]], **usual)
        for change in (seen.then, *(control.change for control in controls)):
            change(self.describe, [self.sight, self.explanation, *controls], results, **usual)
        self.word.input(self.point, [self.explanation, self.word], self.picture, **usual)

    def look(self, photo: bytes) -> tuple[Any, ...]:
        """Empties the drop zone for the next photo. This one starts without edits, its likeliest attributes first."""
        try:
            sight = Sight(self.model, photo)
        except InputError as error:
            return None, str(error), gr.skip(), gr.skip()
        return None, sight, *(gr.update(choices=list(sight.attributes), value=[]) for _ in range(2))

    def describe(
        self,
        sight: Sight | str,
        shown: Explanation | None,
        raised: list[str],
        suppressed: list[str],
        strength: float,
        style: str,
    ) -> Any:
        if isinstance(sight, str):
            return _told(sight)
        try:
            edits = Edits.of(raised, suppressed, strength=strength)
            explanation = sight.explain(edits, **self.options | {"style": style or None})
        except InputError as error:
            return _told(str(error))
        return gr.skip() if explanation == shown else _shown(explanation)  # drawing it again would unpick the word

    def point(self, explanation: Explanation | None, place: int | None) -> Any:
        if explanation is None or place is None:
            return gr.skip()
        return highlight(explanation, explanation.words[place], PICTURE_SIZE)


def _shown(explanation: Explanation) -> tuple[Any, ...]:
    words = [f"{word.word} · {word.tag}" if word.tag else word.word for word in explanation.words]
    attends = any(word.attention for word in explanation.words)
    label = {} if attends else {"label": "Words (this model has no attention to show)"}
    return (
        explanation,
        gr.update(value=explanation.caption, label="Caption"),
        explanation.unedited.caption if explanation.unedited else "",
        gr.update(choices=[(word, place) for place, word in enumerate(words)], value=None, **label),
        fitted(explanation.preview, PICTURE_SIZE),
        explanation.likeliest(),
    )


def _told(problem: str) -> tuple[Any, ...]:
    """In the caption's place, since Gradio's own notices fade, and are HTML."""
    return None, gr.update(value=problem, label="No caption"), "", gr.update(choices=[], value=None), None, None
