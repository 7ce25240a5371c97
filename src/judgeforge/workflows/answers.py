"""The result in a reply, and how it compares with a reference."""

import math
import re
from collections import Counter

_MARK = re.compile(r"####|\\boxed\s*\{|\b(?:answer is|answer\W{0,2}:|ответ\W{0,2}:)", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])[-−]\$?)?"
    r"(?P<whole>[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3}(?!\d))+|\d{1,30}|(?<![\w.])(?=\.\d))"
    r"(?:[.,](?P<part>\d{1,30})|/(?P<over>[1-9]\d{0,30}))?"
)


def number_of(text: str) -> float | None:
    """The number after the last `####`, box or "Answer:", or else the last number."""
    marked = _after_mark(text)
    found = list(_NUMBER.finditer(marked.rpartition("=")[2]) if marked else ()) or None
    match = found[0] if found else next(reversed(list(_NUMBER.finditer(text))), None)
    if match is None:
        return None
    whole = re.sub(r"\D", "", match["whole"]) or "0"
    value = float(f"{whole}.{match['part'] or 0}") / int(match["over"] or 1)
    return -value if match["sign"] else value


def words_of(text: str) -> tuple[str, ...]:
    """Of the marked answer, or else of all of it, with no case, punctuation or articles."""
    said = (_after_mark(text) or text).casefold().replace("ё", "е")
    words = re.findall(r"(?<!\w)-?\d+(?:[.,]\d+)*(?!\w)|\w+", said)
    return tuple(
        [word for word in words if word not in ("a", "an", "the")] or words or [said.strip()]
    )


def _after_mark(text: str) -> str:
    parts = _MARK.split(text)
    return parts[-1].lstrip("*: \t\n").partition("\n")[0] if len(parts) > 1 else ""


def same_number(answer: str, reference: str) -> float:
    a, b = number_of(answer), number_of(reference)
    return float(
        a is not None and b is not None and math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-6)
    )


def same_words(answer: str, reference: str) -> float:
    return float(words_of(answer) == words_of(reference))


def word_f1(answer: str, reference: str) -> float:
    """2 × the words in common / the words of both, as in SQuAD."""
    a, b = Counter(words_of(answer)), Counter(words_of(reference))
    return 2 * (a & b).total() / (a.total() + b.total())


RULES = {"number": same_number, "exact": same_words, "f1": word_f1}
