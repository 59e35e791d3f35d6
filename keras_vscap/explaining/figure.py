"""An explanation as a figure as wide as a paper's page. Lengths are in inches, and the top left corner is (0, 0)."""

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
WIDTH, MARGIN, GAP, LINE, DESCENT = 7.0, 0.08, 0.06, 0.17, 0.04
PHOTO_WIDTH, HEADER_HEIGHT, BAR_WIDTH, BAR_HEIGHT = 3.1, 2.0, 1.9, 0.16
MOST_COLUMNS, LINE_LETTERS, DPI, PANEL_PIXELS = 7, 84, 300, 420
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
        figure = Figure()
        sheet = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
        top = _draw_header(sheet, photo, attributes, edits)
        for text, panels in sentences.items():
            top = _draw_sentence(sheet, top - 2 * GAP, text, panels, aspect=photo.height / photo.width)
    sheet.set(xlim=(0, WIDTH), ylim=(top - MARGIN, 0))
    figure.set_size_inches(WIDTH, MARGIN - top)
    return figure


def figure_format(path: PathLike) -> str:
    extension = Path(path).suffix.lower().lstrip(".")
    if extension not in FORMATS:
        raise InputError(f"{path} names no figure format. End it with one of: .{', .'.join(FORMATS)}.")
    return extension


def save_figure(figure: Figure, path: PathLike) -> None:
    with matplotlib.rc_context(PLAIN_TEXT), replacing(Path(path)) as temporary:
        figure.savefig(temporary, format=figure_format(path), dpi=DPI, facecolor="white")


def _inset(sheet: Axes, left: float, top: float, width: float, height: float) -> Axes:
    return sheet.inset_axes((left, top - height, width, height), transform=sheet.transData)


def _draw_header(sheet: Axes, photo: Image.Image, shown: dict[str, float], edits: dict[str, float]) -> float:
    """The photo, and its attributes beside it. Returns where they end."""
    height = max(HEADER_HEIGHT, BAR_HEIGHT * len(shown) + 2 * LINE)
    _inset(sheet, MARGIN, -MARGIN, PHOTO_WIDTH, height).imshow(photo).axes.set_axis_off()
    axes = _inset(sheet, PHOTO_WIDTH + 1.15, -MARGIN, BAR_WIDTH, height - 2 * LINE)
    bars = axes.barh(range(len(shown)), list(shown.values()), 0.7, color=[EDITED if w in edits else BAR for w in shown])
    labels = [f"{p:.2f} → {edits[word]:g}" if word in edits else f"{p:.2f}" for word, p in shown.items()]
    axes.bar_label(bars, labels, padding=3, fontsize=7, color=GREY)
    axes.set_yticks(range(len(shown)), list(shown), parse_math=False, usetex=False)
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xticks=[0, 0.5, 1])
    axes.set_xlabel("Attribute probability", labelpad=1)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    return -MARGIN - height


def _draw_sentence(sheet: Axes, top: float, text: str, panels: list[Panel], aspect: float) -> float:
    """The caption, then each word under its picture and over its part of speech. Returns where they end."""
    wide = any(unicodedata.east_asian_width(character) in "WF" for character in text)
    for line in textwrap.wrap(text, LINE_LETTERS // 2 if wide else LINE_LETTERS):
        top -= LINE
        sheet.text(MARGIN, top + DESCENT, line, fontsize=10)
    if not any(panel.picture or panel.tag for panel in panels):
        return top
    width = (WIDTH - 2 * MARGIN + GAP) / MOST_COLUMNS - GAP
    height = width * min(aspect, 1.5) if panels[0].picture else 0
    row_height = GAP + height + LINE * (2 if panels[0].tag else 1)
    rows = math.ceil(len(panels) / MOST_COLUMNS)
    for place, (word, tag, picture) in enumerate(panels):
        row, column = divmod(place, math.ceil(len(panels) / rows))  # so that no row is left nearly empty
        x, y = MARGIN + column * (width + GAP), top - GAP - row * row_height
        if picture:
            _inset(sheet, x, y, width, height).imshow(picture).axes.set_axis_off()
        sheet.text(x + width / 2, y - height - LINE + DESCENT, word, ha="center", fontsize=9)
        sheet.text(x + width / 2, y - height - 2 * LINE + DESCENT, tag or "", ha="center", fontsize=7, color=GREY)
    return top - rows * row_height
