"""An explanation as a figure as wide as a paper's page. Lengths are in inches, from the top left."""

import math
import textwrap
import unicodedata
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from keras_vscap.explaining.explanation import Explanation
from keras_vscap.explaining.fonts import families_for
from keras_vscap.explaining.pictures import fitted, highlight
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, replacing

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
WIDTH, MARGIN, GAP, LINE = 7.0, 0.08, 0.06, 0.17
PHOTO_WIDTH, HEADER_HEIGHT, BAR_HEIGHT = 3.1, 2.0, 0.16
MOST_COLUMNS, LINE_LETTERS, DPI = 7, 84, 300
GREY, BAR, EDITED = "#555555", "#4477aa", "#cc3311"
# Words such as "$5" are text, not formulas. Vector files keep text that can be searched and edited.
PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "svg.fonttype": "none"}
OWN_LAYOUT = {"figure.autolayout": False, "figure.constrained_layout.use": False}


def draw_figure(explanation: Explanation, attributes: int) -> Figure:
    shown, unedited = explanation.likeliest(attributes), explanation.unedited
    text = "".join([explanation.caption, unedited.caption if unedited else "", *shown])
    with matplotlib.rc_context(PLAIN_TEXT | {"font.family": families_for(text), "font.size": 8} | OWN_LAYOUT):
        sheet = _Sheet()
        _draw_header(sheet, explanation, shown)
        if unedited:
            _draw_sentence(sheet, unedited, "As detected: ")
        _draw_sentence(sheet, explanation, "Edited: " if unedited else "")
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

    def line(self, texts: dict[float, str], **style: Any) -> None:
        """Writes each text at its distance from the left, and moves down."""
        axes = self.axes(0, WIDTH, LINE)
        axes.set_axis_off()
        for left, text in texts.items():
            axes.text(left / WIDTH, 0.25, text, **style)
        self.top += LINE

    def finish(self) -> Figure:
        total = self.top + MARGIN
        self.figure.set_size_inches(WIDTH, total)
        for axes, left, bottom, width, height in self._placed:
            axes.set_position((left / WIDTH, 1 - bottom / total, width / WIDTH, height / total))
        return self.figure


def _draw_header(sheet: _Sheet, explanation: Explanation, shown: dict[str, float]) -> None:
    """The photo, and its attributes beside it."""
    height = max(HEADER_HEIGHT, BAR_HEIGHT * len(shown) + 2 * LINE)
    sheet.picture(fitted(explanation.preview, round(PHOTO_WIDTH * DPI)), MARGIN, PHOTO_WIDTH, height)
    left, edits = PHOTO_WIDTH + 1.15, explanation.edits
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


def _draw_sentence(sheet: _Sheet, explanation: Explanation, heading: str) -> None:
    """The caption, then each word under its picture and over its part of speech."""
    sheet.top += 2 * GAP
    text, words = heading + explanation.caption, explanation.words
    wide = any(unicodedata.east_asian_width(character) in "WF" for character in text)
    for line in textwrap.wrap(text, LINE_LETTERS // 2 if wide else LINE_LETTERS):
        sheet.line({MARGIN: line}, fontsize=10)
    if not any(word.attention or word.tag for word in words):
        return
    width = (WIDTH - 2 * MARGIN + GAP) / MOST_COLUMNS - GAP
    height = width * min(explanation.size[1] / explanation.size[0], 1.5)
    columns = math.ceil(len(words) / math.ceil(len(words) / MOST_COLUMNS))  # so that no row is left nearly empty
    for start in range(0, len(words), columns):
        row = {MARGIN + place * (width + GAP): word for place, word in enumerate(words[start : start + columns])}
        sheet.top += GAP
        if words[0].attention:
            for left, word in row.items():
                sheet.picture(highlight(explanation, word, round(max(width, height) * DPI)), left, width, height)
            sheet.top += height
        sheet.line({left + width / 2: word.word for left, word in row.items()}, ha="center", fontsize=9)
        if words[0].tag:
            sheet.line({left + width / 2: str(w.tag) for left, w in row.items()}, ha="center", fontsize=7, color=GREY)
