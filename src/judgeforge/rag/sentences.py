"""Sentences, and windows of them."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from razdel import sentenize

_ITEM_START = re.compile(r"\n(?=\s*(?:\n|[-*•#|>]|\d{1,3}[.)] ))")
_MARKER = re.compile(r"(?:[-*•>]|#+|\d{1,3}[.)])\s+")
# razdel knows Russian abbreviations, and few English ones.
_UNFINISHED = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Fig|vs|approx|e\.g|i\.e|U\.S|[A-HJ-Z])\.\Z")
_CITATIONS = re.compile(r"(?:\[\d+(?:, ?\d+)*\][\s.]*)+")
_SMALLEST_WINDOW = 200


def sentences(text: str) -> list[str]:
    """A list's item or a heading is a sentence, without its marker. A wrapped line is not."""
    return [one for block in _ITEM_START.split(text) for one in _in_block(block.strip())]


def _in_block(block: str) -> Iterator[str]:
    if block.startswith("#") and "\n" in block:
        yield from (one for part in block.split("\n", 1) for one in _in_block(part.strip()))
        return
    found: list[str] = []
    for part in sentenize(block[marker.end() :] if (marker := _MARKER.match(block)) else block):
        text = part.text
        if found and (cited := _CITATIONS.match(text)):  # they belong to the sentence before
            found[-1], text = f"{found[-1]} {cited[0].strip()}", text[cited.end() :]
        if found and _UNFINISHED.search(found[-1][-12:]):
            found[-1] += f" {text}"
        else:
            found.append(text)
    yield from (one.strip() for one in found if re.search(r"\w", one))


def halved(passages: Sequence[str]) -> list[tuple[str, ...]]:
    """Two windows that hold everything, or none if it is small. Halves of one passage overlap."""
    if len(passages) > 1:
        ends = list(accumulate(map(len, passages)))
        cut = 1 + min(range(len(passages) - 1), key=lambda n: abs(2 * ends[n] - ends[-1]))
        return [tuple(passages[:cut]), tuple(passages[cut:])]
    text = "".join(passages)
    if len(text) < _SMALLEST_WINDOW:
        return []
    starts = [part.start for part in sentenize(text)]

    def near(share: float) -> int:
        spot = int(share * len(text))
        start = min(starts, key=lambda start: abs(start - spot), default=spot)
        return start if abs(start - spot) < 0.1 * len(text) else spot

    return [(text[: near(0.6)],), (text[near(0.4) :],)]
