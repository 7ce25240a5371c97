"""Reading the values of one row: its texts, its criterion and its votes."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Case, Vote, instruction_text

NOT_APPLICABLE = -1


class UnusableRow(InputError):
    """A row that cannot be used. `reason` is the same for all rows with the same fault."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def text_of(row: Mapping[str, Any], field: str) -> str:
    """An optional text field, `""` where it is absent."""
    value = row.get(field)
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    if isinstance(value, list | dict | bytes):
        raise UnusableRow(f"{field} is not text", f"it is a {type(value).__name__}")
    return str(value)


def case_of(row: Mapping[str, Any], criterion: Criterion) -> Case:
    instruction = row.get("instruction")
    if isinstance(instruction, list):
        try:
            row = {**row, "instruction": instruction_text(instruction)}
        except InputError as error:
            raise UnusableRow("unreadable instruction", str(error)) from error
    if is_blank(row.get("instruction")):
        raise UnusableRow("no instruction")
    if is_blank(row.get("answer")) and not isinstance(row.get("answer"), str):
        raise UnusableRow("no answer")  # an empty string is an answer, and can be rated
    text_of(row, "task_type")  # read later, but a fault in it must show now
    texts = (text_of(row, field) for field in ("instruction", "answer", "reference_answer"))
    instruction, answer, reference = texts
    return Case(instruction, answer, criterion, reference)


def own_criterion(row: Mapping[str, Any], known: Iterable[Criterion]) -> Criterion:
    """The criterion that a row's name and rubric define.

    A row that is silent on direction takes the one that the judge was trained with.
    """
    own = _as_written(row)
    alike = (item for item in known if (item.name, item.rubric) == (own.name, own.rubric))
    return next(alike, own) if is_blank(row.get("higher_is_better")) else own


def _as_written(row: Mapping[str, Any]) -> Criterion:
    rubric, direction = row["rubrics"], row.get("higher_is_better")
    if not isinstance(direction, bool) and not is_blank(direction):
        raise UnusableRow("higher_is_better is neither true nor false", repr(direction))
    direction = direction if isinstance(direction, bool) else None
    name = text_of(row, "criteria_name")
    try:
        if isinstance(rubric, dict):
            described = {level: text for level, text in rubric.items() if text is not None}
            return Criterion(name, described, direction)
        return _criterion(name, text_of(row, "rubrics"), direction)
    except InputError as error:
        raise UnusableRow("unreadable rubric", str(error)) from error


_criterion = lru_cache(maxsize=4096)(Criterion)


def votes_of(row: Mapping[str, Any], criterion: Criterion) -> tuple[Vote, ...]:
    """The votes that apply: the raters' own where the row lists them, else their mean."""
    votes = _annotations(row.get("annotations"))
    if not votes and not is_blank(row.get("criteria_score")):
        votes = [Vote(_number(row["criteria_score"]))]
    if not votes:
        raise UnusableRow("no votes")
    low, high = criterion.levels[0], criterion.levels[-1]
    if low > NOT_APPLICABLE:
        votes = [vote for vote in votes if vote.score != NOT_APPLICABLE]
    if not votes:
        raise UnusableRow("the criterion does not apply")
    for vote in votes:
        if not low <= vote.score <= high:
            raise UnusableRow("a vote is off the scale", f"{vote.score:g} is not in {low}–{high}")
    return tuple(votes)


def _annotations(value: Any) -> list[Vote]:
    if is_blank(value):
        return []
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise UnusableRow("unreadable annotations", "they are text, but not JSON") from error
    if isinstance(value, dict) and isinstance(value.get("score"), list):  # stored by column
        comments = value.get("comment") or [None] * len(value["score"])
        value = [{"score": s, "comment": c} for s, c in zip(value["score"], comments, strict=False)]
    items = [
        item if isinstance(item, dict) else {"score": item}
        for item in (value if isinstance(value, list) else [value])
    ]
    if any("score" not in item for item in items):
        raise UnusableRow("unreadable annotations", "each one needs a `score`")
    return [
        Vote(_number(item["score"]), text_of(item, "comment"))
        for item in items
        if not is_blank(item["score"])
    ]


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise UnusableRow("a vote is not a number", repr(value)[:80]) from None
