"""Finds fonts for captions in any script."""

import logging

from matplotlib import font_manager

from tfrecords_tools.errors import some_of

logger = logging.getLogger(__name__)

USUAL = "DejaVu Sans"  # comes with matplotlib


def families_for(text: str) -> list[str]:
    """The usual font, then installed ones for the characters that it lacks."""
    families, missing = [], {character for character in text if character.isprintable()}
    # "Last Resort" claims every character, and draws a placeholder for each.
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    for name in sorted({font.name for font in fonts}, key=lambda name: (name != USUAL, "Sans" not in name, name)):
        face = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[name])))
        if drawn := {character for character in missing if face.get_char_index(ord(character))}:
            families.append(name)
            missing -= drawn
        if not missing:
            break
    else:
        advice = "Install one, such as Noto Sans, and delete matplotlib's font cache."
        logger.warning("No font that matplotlib knows has %s. %s", some_of(sorted(missing)), advice)
    return families or [USUAL]
