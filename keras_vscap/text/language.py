"""What a model can write. Loads without TensorFlow."""

from typing import Any, NamedTuple, Self

from keras_vscap.text.token_list import TokenList
from keras_vscap.utils.constants import Constants
from tfrecords_tools.errors import InputError


class Language(NamedTuple):
    """The part of a model's schema that a request is made from."""

    vocabulary: TokenList
    styles: tuple[str, ...]  # ids from 1 on; 0 asks for no style
    constants: Constants

    @classmethod
    def from_config(cls, schema: dict[str, Any]) -> Self:
        vocabulary = TokenList.from_config(schema["vocabulary"])
        return cls(vocabulary, tuple(schema["styles"]), Constants(**schema["constants"]))

    def style_id(self, style: str | None) -> int:
        names = [name.casefold() for name in self.styles]
        if style is None:
            return 0
        if style.casefold() in names:
            return 1 + names.index(style.casefold())
        advice = f"It has: {', '.join(self.styles)}." if names else "Train with --set styles=true."
        raise InputError(f"This model has no style {style!r}. {advice}")
