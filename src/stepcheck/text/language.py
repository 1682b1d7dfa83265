"""Which of our two languages a text is in."""

import re
from typing import Literal


def language_of(text: str) -> Literal["zh", "en"]:
    """Chinese text often holds English words, and seldom the other way round."""
    return "zh" if re.search("[一-鿿]", text) else "en"
