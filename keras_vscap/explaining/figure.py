"""An explanation as a figure as wide as a paper's page. Lengths are in inches, from the top left."""

import math
import textwrap
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from keras_vscap.explaining.fonts import families_for
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, replacing

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
WIDTH, MARGIN, GAP, LINE = 7.0, 0.08, 0.06, 0.17
PHOTO_WIDTH, HEADER_HEIGHT, BAR_HEIGHT = 3.1, 2.0, 0.16
MOST_COLUMNS, LINE_LETTERS, DPI = 7, 84, 300
PANEL_PIXELS = 420  # enough for the tallest panel at that resolution
GREY, BAR, EDITED = "#555555", "#4477aa", "#cc3311"
# Words such as "$5" are text, not formulas. Vector files keep text that can be searched and edited.
PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "svg.fonttype": "none"}
OWN_LAYOUT = {"figure.autolayout": False, "figure.constrained_layout.use": False}


class Panel(NamedTuple):
    word: str
    tag: str | None
    picture: Image.Image | None


def draw_figure(
    photo: Image.Image, attributes: dict[str, float], edits: dict[str, float], sentences: dict[str, list[Panel]]
) -> Figure:
    fonts = {"font.family": families_for("".join([*sentences, *attributes])), "font.size": 8}
    with matplotlib.rc_context(PLAIN_TEXT | OWN_LAYOUT | fonts):
        sheet = _Sheet()
        _draw_header(sheet, photo, attributes, edits)
        for text, panels in sentences.items():
            _draw_sentence(sheet, text, panels, aspect=photo.height / photo.width)
        return sheet.finish()


def figure_format(path: PathLike) -> str:
    extension = Path(path).suffix.lower().lstrip(".")
    if extension not in FORMATS:
        raise InputError(f"{path} names no figure format. End it with one of: .{', .'.join(FORMATS)}.")
    return extension


def save_figure(figure: Figure, path: PathLike) -> None:
    with matplotlib.rc_context(PLAIN_TEXT), replacing(Path(path)) as draft:
        figure.savefig(draft, format=figure_format(path), dpi=DPI, facecolor="white")


class _Sheet:
    """A figure that is filled from the top down, and learns its height last."""

    def __init__(self) -> None:
        self.figure, self.top = Figure(), MARGIN
        self._placed: list[tuple[Axes, float, float, float, float]] = []

    def axes(self, left: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._placed.append((axes, left, self.top + height, width, height))
        return axes

    def picture(self, picture: Image.Image, left: float, width: float, height: float) -> None:
        axes = self.axes(left, width, height)
        axes.imshow(picture, interpolation="antialiased")
        axes.set_axis_off()

    def line(self, texts: dict[float, str], fontsize: int, ha: str = "left", color: str = "black") -> None:
        """Writes each text at its distance from the left, and moves down."""
        axes = self.axes(0, WIDTH, LINE)
        axes.set_axis_off()
        for left, text in texts.items():
            axes.text(left / WIDTH, 0.25, text, fontsize=fontsize, ha=ha, color=color)
        self.top += LINE

    def finish(self) -> Figure:
        total = self.top + MARGIN
        self.figure.set_size_inches(WIDTH, total)
        for axes, left, bottom, width, height in self._placed:
            axes.set_position((left / WIDTH, 1 - bottom / total, width / WIDTH, height / total))
        return self.figure


def _draw_header(sheet: _Sheet, photo: Image.Image, shown: dict[str, float], edits: dict[str, float]) -> None:
    """The photo, and its attributes beside it."""
    height = max(HEADER_HEIGHT, BAR_HEIGHT * len(shown) + 2 * LINE)
    sheet.picture(photo, MARGIN, PHOTO_WIDTH, height)
    left = PHOTO_WIDTH + 1.15
    axes = sheet.axes(left, WIDTH - left - 0.85, height - 2 * LINE)
    bars = axes.barh(range(len(shown)), list(shown.values()), 0.7, color=[EDITED if w in edits else BAR for w in shown])
    labels = [f"{p:.2f} → {edits[word]:g}" if word in edits else f"{p:.2f}" for word, p in shown.items()]
    axes.bar_label(bars, labels, padding=3, fontsize=7, color=GREY)
    axes.set_yticks(range(len(shown)), list(shown), parse_math=False, usetex=False)
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xticks=[0, 0.5, 1])
    axes.set_xlabel("Attribute probability", labelpad=1)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    sheet.top += height


def _draw_sentence(sheet: _Sheet, text: str, panels: list[Panel], aspect: float) -> None:
    """The caption, then each word under its picture and over its part of speech."""
    sheet.top += 2 * GAP
    wide = any(unicodedata.east_asian_width(character) in "WF" for character in text)
    for line in textwrap.wrap(text, LINE_LETTERS // 2 if wide else LINE_LETTERS):
        sheet.line({MARGIN: line}, fontsize=10)
    if not any(panel.picture or panel.tag for panel in panels):
        return
    width = (WIDTH - 2 * MARGIN + GAP) / MOST_COLUMNS - GAP
    height = width * min(aspect, 1.5) if panels[0].picture else 0
    columns = math.ceil(len(panels) / math.ceil(len(panels) / MOST_COLUMNS))  # so that no row is left nearly empty
    for start in range(0, len(panels), columns):
        row = {MARGIN + place * (width + GAP): panel for place, panel in enumerate(panels[start : start + columns])}
        sheet.top += GAP
        for left, panel in row.items():
            if panel.picture:
                sheet.picture(panel.picture, left, width, height)
        sheet.top += height
        sheet.line({left + width / 2: panel.word for left, panel in row.items()}, ha="center", fontsize=9)
        if tags := {left + width / 2: panel.tag for left, panel in row.items() if panel.tag}:
            sheet.line(tags, ha="center", fontsize=7, color=GREY)
