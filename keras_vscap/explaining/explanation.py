"""A caption with what lies behind it. Loads without TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from PIL.Image import Image

from keras_vscap.decoding.phrases import says
from keras_vscap.explaining.pictures import fitted, heat_map, outlined
from tfrecords_tools.files import PathLike, check_outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom, in the upright photo's pixels

SHOWN_ATTRIBUTES = 10


@dataclass(frozen=True)
class ExplainedWord:
    """One word of a caption. What the model does not give is None.

    Attributes:
        word: As the caption spells it.
        tag: Its part of speech.
        region: The most attended region. It is 0, the whole photo, only if there is no other.
        box: That region's left, top, right and bottom, in the upright photo's pixels.
        attention: A weight for each region. They sum to 1.
    """

    word: str
    tag: str | None = None
    region: int | None = None
    box: Box | None = None
    attention: tuple[float, ...] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns.

    Attributes:
        caption: The best caption.
        score: Its log-probability, if the model gives one.
        words: Its words, each with its attention and part of speech.
        attributes: Every attribute's detected probability, the likeliest first.
        regions: Every region's box. The first is the whole photo.
        grid: The grid's side, if the other regions are its cells, row by row.
        size: The upright photo's width and height.
        preview: The upright photo, shrunk if it is large.
        path: The photo's file, if it was given as one.
        edits: What the decoder read in place of the detected probabilities.
        unedited: The explanation without the edits, if there were any.
        confidence: How far to trust the caption, from 0 to 1.

    Example:
        ```python
        found = keras_vscap.explain("mobile", "dog.jpg")
        print(found.caption, [(word.word, word.box) for word in found.words])
        ```
    """

    caption: str
    score: float | None
    words: tuple[ExplainedWord, ...]
    attributes: dict[str, float] = field(repr=False)
    regions: tuple[Box, ...] = field(repr=False)
    grid: int | None
    size: tuple[int, int]
    preview: Image = field(repr=False)
    path: Path | None = None
    edits: dict[str, float] = field(default_factory=dict)
    unedited: "Explanation | None" = None
    confidence: float | None = None

    @property
    def still_said(self) -> list[str]:
        """The suppressed attributes that the caption has all the same. Only `ban` is sure to keep a word out."""
        return [word for word, value in self.edits.items() if value <= 0 and says(self.caption, word)]

    def likeliest(self, count: int = SHOWN_ATTRIBUTES) -> dict[str, float]:
        """The likeliest attributes and any that were edited, with their detected probabilities.

        Args:
            count: How many of the likeliest.

        Example:
            ```python
            found.likeliest(2)  # {"dog": 0.98, "snow": 0.91}
            ```
        """
        ranked = enumerate(self.attributes.items())
        return {word: probability for rank, (word, probability) in ranked if rank < count or word in self.edits}

    def picture(self, word: ExplainedWord, side: int = 640) -> Image:
        """The photo under a word's heat map or box, or bare if the model has no attention.

        Args:
            word: One of `words`, or of `unedited.words`.
            side: The picture's longer side, in pixels.

        Example:
            ```python
            found.picture(found.words[1]).save("second-word.png")
            ```
        """
        photo = fitted(self.preview, side)
        if word.attention is None or word.box is None:
            return photo
        if self.grid:
            return heat_map(photo, np.reshape(word.attention[1:], (self.grid, self.grid)))
        return outlined(photo, np.divide(word.box, 2 * self.size))

    def as_dict(self, attributes: int = SHOWN_ATTRIBUTES) -> dict[str, object]:
        """What `vscap explain --json` prints. Fields that the model does not give are left out.

        Args:
            attributes: How many of the likeliest to list.

        Example:
            ```python
            print(json.dumps(found.as_dict(attributes=5)))
            ```
        """
        photo = {"width": self.size[0], "height": self.size[1], "grid": self.grid, "regions": self.regions}
        edited = {"edits": self.edits, "unedited": self.unedited._sentence()} if self.unedited else {}
        return _given({**self._sentence(), "attributes": self.likeliest(attributes), **photo, **edited})

    def figure(self, attributes: int = SHOWN_ATTRIBUTES) -> "Figure":
        """A matplotlib figure of the photo, its attributes and each word's attention, before and after any edits.

        Args:
            attributes: How many of the likeliest to draw.

        Example:
            ```python
            found.figure().savefig("dog.png", dpi=100)
            ```
        """
        from keras_vscap.explaining.figure import PANEL_PIXELS, Panel, draw_figure  # matplotlib is slow to import

        def panel(word: ExplainedWord) -> Panel:
            return Panel(word.word, word.tag, self.picture(word, PANEL_PIXELS) if word.attention else None)

        versions = {"As detected: ": self.unedited, "Edited: ": self} if self.unedited else {"": self}
        sentences = {heading + found.caption: list(map(panel, found.words)) for heading, found in versions.items()}
        return draw_figure(self.preview, self.likeliest(attributes), self.edits, sentences)

    def save(self, path: PathLike, attributes: int = SHOWN_ATTRIBUTES, *, overwrite: bool = False) -> None:
        """Writes the figure, 7 inches wide at 300 dpi.

        Args:
            path: Its extension names the format: `.png`, `.jpg`, `.pdf` or `.svg`.
            attributes: How many of the likeliest to draw.
            overwrite: Whether to replace a file of that name. The photo never is.

        Example:
            ```python
            found.save("dog.pdf")
            ```
        """
        from keras_vscap.explaining.figure import save_figure

        check_outputs([path], inputs=[self.path], overwrite=overwrite)
        save_figure(self.figure(attributes), path)

    def _sentence(self) -> dict[str, object]:
        words = [_given(vars(word)) for word in self.words]
        return _given({"caption": self.caption, "score": self.score, "confidence": self.confidence, "words": words})


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
