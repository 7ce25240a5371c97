"""Reading the values of one row: its texts and its criterion."""

import ast
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from tokenize import STRING, TokenError, generate_tokens
from typing import Any

from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Case, instruction_text

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row]]
"""Each with its number in the file."""

MAX_FIELD_CHARACTERS = 2_000_000
UNSUBMITTED = ("draft", "discarded")
YES = frozenset({"yes", "y", "true", "да", "д", "истина"})
NO = frozenset({"no", "n", "false", "нет", "н", "ложь"})
_TRUTH = dict.fromkeys({*YES, "1"}, True) | dict.fromkeys({*NO, "0"}, False)


@dataclass(frozen=True, slots=True)
class Entry:
    """A usable row. `row` has its own columns, and `fields` has them under judgeforge's names."""

    number: int
    row: Row
    fields: Row
    case: Case

    @property
    def task_type(self) -> str:
        return text_of(self.fields, "task_type")


class UnusableRow(InputError):
    """A row that cannot be used. `reason` is the same for all rows with the same fault."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason


def header_key(name: str) -> str:
    """The form in which columns' names are compared: `Criteria Name ` is `criteria_name`."""
    return "_".join(name.casefold().split())


def structured(value: Any) -> Any:
    """A list or a mapping that a spreadsheet's cell holds, in JSON or as pandas writes it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for read in (json.loads, _literal):
            with suppress(
                ValueError, SyntaxError, TokenError, TypeError, RecursionError, MemoryError
            ):
                return read(value.strip())
    return value


def _literal(text: str) -> Any:
    """numpy writes a list of texts without commas, which Python would read as one text."""
    tokens = list(generate_tokens(io.StringIO(text).readline))
    kinds = {token.type for token in tokens if token.string.strip("[]\r\n")}
    if kinds == {STRING} and text.count("[", 0, 2) == 1:
        return [ast.literal_eval(token.string) for token in tokens if token.type == STRING]
    return ast.literal_eval(text)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def text_of(row: Mapping[str, Any], field: str) -> str:
    """An optional text field, `""` where it is absent."""
    value = row.get(field)
    if isinstance(value, str):
        if len(value) > MAX_FIELD_CHARACTERS:
            raise UnusableRow(f"{field} is past the limit of {MAX_FIELD_CHARACTERS:,} characters")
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
    silent = is_blank(row.get("higher_is_better")) and not own.sensitive_to
    return next(alike, own) if silent else own


def _as_written(row: Mapping[str, Any]) -> Criterion:
    rubric, direction = row["rubrics"], row.get("higher_is_better")
    if not is_blank(direction) and str(direction).strip().lower() not in _TRUTH:
        raise UnusableRow("higher_is_better is neither true nor false", repr(direction))
    direction, noticed = _TRUTH.get(str(direction).strip().lower()), row.get("sensitive_to")
    kinds = tuple(re.findall(r"\w+", str(noticed))) if not is_blank(noticed) else ()
    name = text_of(row, "criteria_name")
    try:
        if isinstance(rubric, dict):
            described = {level: text for level, text in rubric.items() if text is not None}
            return Criterion(name, described, direction, kinds)
        return _criterion(name, text_of(row, "rubrics"), direction, kinds)
    except InputError as error:
        raise UnusableRow("unreadable rubric", str(error)) from error


_criterion = lru_cache(maxsize=4096)(Criterion)
