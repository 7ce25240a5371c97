"""Russian or English: the two languages that judgeforge has wordings in."""

import re
from typing import Literal

Language = Literal["en", "ru"]


def language_of(text: str) -> Language:
    """Russian where a fifth of the letters are Cyrillic, since Russian quotes code and names."""
    start = text[:4000]
    cyrillic, latin = (len(re.findall(letters, start, re.I)) for letters in ("[а-яё]", "[a-z]"))
    return "ru" if 4 * cyrillic > latin else "en"
