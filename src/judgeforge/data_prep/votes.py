"""Reading votes: numbers as people type them, words, and lists of either."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from judgeforge.core.criterion import Criterion, normalise
from judgeforge.core.rating import Vote
from judgeforge.core.rubric import descriptions
from judgeforge.data_prep.fields import (
    NO,
    UNSUBMITTED,
    YES,
    UnusableRow,
    is_blank,
    structured,
    text_of,
)

NOT_APPLICABLE = -1
OFF_THE_SCALE = "a vote is off the scale"

_VALUE_KEYS = ("score", "value", "rating", "number", "choices")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?")
# With a space, since a spreadsheet turns `2-3` into the date `2-Mar`.
_NUMBER_AND_NAME = re.compile(r"([-+]?\d+)(?: [-–—(] ?|[-–—:.)] )[^\W\d]\D*")


def votes_of(
    row: Mapping[str, Any], criterion: Criterion, missing: Collection[str] = ()
) -> tuple[Vote, ...]:
    """The votes that apply: the raters' own where the row lists them, else their mean."""
    given = [*labels_in(row.get("annotations"), missing)]
    given = given or [*labels_in(row.get("criteria_score"), missing)]
    if not given:
        raise UnusableRow("no votes")
    if len(given) == 1 and not given[0][1] and isinstance(row.get("comment"), str):
        given = [(given[0][0], row["comment"])]
    votes = [Vote(_score(label, criterion), comment) for label, comment in given]
    low, high = criterion.levels[0], criterion.levels[-1]
    if low > NOT_APPLICABLE:
        votes = [vote for vote in votes if vote.score != NOT_APPLICABLE]
    if not votes:
        raise UnusableRow("the criterion does not apply")
    for vote in votes:
        if not low <= vote.score <= high:
            raise UnusableRow(OFF_THE_SCALE, f"{vote.score:g} is not in {low}–{high}")
    return tuple(votes)


def labels_in(cell: Any, missing: Collection[str], comment: str = "") -> Iterator[tuple[Any, str]]:
    """(label, comment) of each vote in a cell, however it nests them."""
    cell = structured(cell)
    if isinstance(cell, list):
        for item in cell:
            yield from labels_in(item, missing, comment if len(cell) == 1 else "")
    elif isinstance(cell, dict):
        key = next((key for key in _VALUE_KEYS if key in cell), None)
        if key is None:
            raise UnusableRow("unreadable annotations", "each one needs a `score`")
        if isinstance(cell.get("comment"), list) and isinstance(cell[key], list):  # by column
            for label, said in zip(cell[key], cell["comment"], strict=False):
                yield from labels_in(label, missing, said or "")
        elif cell.get("status") not in UNSUBMITTED:
            yield from labels_in(cell[key], missing, text_of(cell, "comment") or comment)
    elif not is_blank(cell) and not (missing and _plain(cell) in map(_plain, missing)):
        yield cell, comment


def number_in(label: Any) -> float | None:
    """Also `1,5`, and `2 - Good`."""
    if isinstance(label, bool):
        return None
    if isinstance(label, int | float):
        return float(label) if abs(label) < 1e300 else math.inf
    text = normalise(str(label)).replace("−", "-")
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return float(named[1]) if (named := _NUMBER_AND_NAME.fullmatch(text)) else None


def _score(label: Any, criterion: Criterion) -> float:
    score = label if isinstance(label, bool) and criterion.levels[0] == 0 else number_in(label)
    score = _words(criterion).get(_plain(label)) if score is None else score
    if score is None:
        hint = "if it means no rating, name it with --missing"
        raise UnusableRow("a vote is not a number or a level's name", f"{label!r:.80}; {hint}")
    return float(score)


def _plain(label: Any) -> str:
    number = number_in(label)
    return normalise(str(label)).rstrip(".!").replace("ё", "е") if number is None else f"{number:g}"


@lru_cache(maxsize=4096)
def _words(criterion: Criterion) -> dict[str, int]:
    """What names one level only: its description, or that up to its first stop; yes and no."""
    named: dict[str, set[int]] = {}
    for level, text in descriptions(criterion.rubric).items():
        names = {_plain(text), _plain(re.split(r"[.,:;!(]| [-–—] ", text)[0])}
        for name in names.union(*(words for words in (YES, NO) if words & names)):
            named.setdefault(name, set()).add(level)
    if len(criterion.levels) == 2:
        yes, no = (named.get(word) for word in ("yes", "no"))
        both = set(criterion.levels)
        yes = yes or (both - no if no else {criterion.levels[1]})
        named = dict.fromkeys(YES, yes) | dict.fromkeys(NO, both - yes) | named
    return {name: min(levels) for name, levels in named.items() if len(levels) == 1}
