"""What a model can write. Loads without TensorFlow."""

from typing import Any, NamedTuple, Self

from keras_vscap.text.names import Name, parse_names
from keras_vscap.text.token_list import TokenList
from keras_vscap.utils.constants import Constants
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError


class Language(NamedTuple):
    """The part of a model's schema that a request is made from."""

    vocabulary: TokenList
    styles: tuple[str, ...]  # ids from 1 on; 0 asks for no style
    constants: Constants
    attributes: tuple[str, ...]
    names: tuple[Name, ...]
    encoder: EncoderDescription

    @classmethod
    def from_config(cls, schema: dict[str, Any]) -> Self:
        return cls(
            vocabulary=TokenList.from_config(schema["vocabulary"]),
            styles=tuple(schema["styles"]),
            constants=Constants(**schema["constants"]),
            attributes=tuple(schema["attributes"]),
            names=parse_names(schema["names"]),
            encoder=EncoderDescription.from_config(schema["encoder"]),
        )

    def style_id(self, style: str | None) -> int:
        names = [name.casefold() for name in self.styles]
        if style is None:
            return 0
        if style.casefold() in names:
            return 1 + names.index(style.casefold())
        advice = f"It has: {', '.join(self.styles)}." if names else "Train with --set styles=true."
        raise InputError(f"This model has no style {style!r}. {advice}")
