"""A caption with what lies behind it. Loads without TensorFlow."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from tfrecords_tools.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom, in the upright photo's pixels

SHOWN_ATTRIBUTES = 10


@dataclass(frozen=True)
class ExplainedWord:
    """What the model does not give is None."""

    word: str
    tag: str | None = None  # the part of speech
    region: int | None = None  # the most attended; 0, the whole photo, only if there is no other
    box: Box | None = None  # that region's
    attention: tuple[float, ...] | None = field(default=None, repr=False)  # for each region, summing to 1


@dataclass(frozen=True)
class Explanation:
    caption: str
    score: float | None  # the caption's log-probability
    words: tuple[ExplainedWord, ...]
    attributes: dict[str, float] = field(repr=False)  # all of them as detected, the likeliest first
    regions: tuple[Box, ...] = field(repr=False)  # the first is the whole photo
    grid: int | None  # the side, if the other regions are a grid's cells, row by row
    size: tuple[int, int]  # the upright photo's width and height
    preview: "Image" = field(repr=False)  # the upright photo, shrunk if it is large
    edits: dict[str, float] = field(default_factory=dict)  # what the decoder read in place of the detected values
    unedited: "Explanation | None" = None

    def likeliest(self, count: int = SHOWN_ATTRIBUTES) -> dict[str, float]:
        """The first `count` attributes, and any that were edited."""
        ranked = enumerate(self.attributes.items())
        return {word: probability for rank, (word, probability) in ranked if rank < count or word in self.edits}

    def as_dict(self, attributes: int = SHOWN_ATTRIBUTES) -> dict[str, Any]:
        """Ready for JSON, without what the model does not give."""
        photo = {"width": self.size[0], "height": self.size[1], "grid": self.grid, "regions": self.regions}
        edited = {"edits": self.edits, "unedited": self.unedited._sentence()} if self.unedited else {}
        return _given({**self._sentence(), "attributes": self.likeliest(attributes), **photo, **edited})

    def figure(self, attributes: int = SHOWN_ATTRIBUTES) -> "Figure":
        from keras_vscap.explaining.figure import draw_figure  # matplotlib is slow to import

        return draw_figure(self, attributes)

    def save(self, path: PathLike, attributes: int = SHOWN_ATTRIBUTES) -> None:
        """Writes the figure, in the format that the file's extension names."""
        from keras_vscap.explaining.figure import save_figure

        save_figure(self.figure(attributes), path)

    def _sentence(self) -> dict[str, Any]:
        words = [_given(vars(word)) for word in self.words]
        return _given({"caption": self.caption, "score": self.score, "words": words})


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
