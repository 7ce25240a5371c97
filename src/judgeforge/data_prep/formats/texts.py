"""Putting a row's texts together: a task that lies in several columns, and a chat log."""

import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from judgeforge.core.chats import last_exchange, messages_in
from judgeforge.core.errors import InputError
from judgeforge.core.rating import instruction_text
from judgeforge.data_prep.fields import Row, header_key, is_blank, structured, text_of

logger = logging.getLogger(__name__)

_TASK_FIELDS = ("instruction", "question", "user_input")
"""What the different commands call the task."""
_JOINABLE_FIELDS = (*_TASK_FIELDS, "answer", "reference_answer")
_INPUT = "input"
_GAP = "\n\n"
SYSTEM_COLUMNS = ("system", "system_prompt")


class RowTexts:
    """Fills in the text fields that no single column holds.

    Args:
        source: The file's name, for messages.
        fields: The fields that the command knows.
        columns: The columns that the user named, by field.
        said: The messages that were logged for this file, so that each is logged once.

    Attributes:
        parts: For each field that the user gave several columns, their names.
    """

    def __init__(
        self, source: str, fields: Collection[str], columns: Mapping[str, str], said: set[str]
    ) -> None:
        self._source, self._columns, self._said = source, columns, said
        self.parts = {
            field: [name.strip() for name in given.split(",")]
            for field, given in columns.items()
            if field in _JOINABLE_FIELDS and "," in given
        }
        self._reads_chats = {"instruction", "messages"} <= {*fields}
        named = [*fields, *columns.values(), *(n for names in self.parts.values() for n in names)]
        tasks = (field for field in _TASK_FIELDS if field in fields)
        self._named = set(map(header_key, named))
        self._task = None if _INPUT in self._named else next(tasks, None)
        """The field that an `input` column belongs to, unless that column has another use."""

    def completed(self, row: Row, fields: Row) -> Row:
        """The fields, with their texts whole.

        Args:
            row: The row under its own column names.
            fields: The same row, in which each field that has a column also has its own name.
        """
        headers = _headers(tuple(row))
        for field, names in self.parts.items():
            if header_key(self._columns[field]) not in headers:  # a header can hold a comma
                cells = [row.get(headers.get(header_key(name), "")) for name in names]
                fields = fields | {field: _joined(cells)}
        if self._reads_chats and not is_blank(fields.get("messages")):
            fields = fields | _from_chat(fields)
        if self._task and _INPUT in headers and not is_blank(given := row[headers[_INPUT]]):
            fields = self._with_input(self._task, fields, _as_text(given), "instruction" in headers)
        if self._task and ("answer" in fields or self._task in self._columns):
            for name in filter(headers.__contains__, SYSTEM_COLUMNS):
                if is_prose(given := _as_text(row[headers[name]])) and name not in self._named:
                    self._warn_if_unread(self._task, fields, given, name, f"{name},{{}}")
        return fields

    def _with_input(self, field: str, fields: Row, given: str, has_instruction: bool) -> Row:
        """`instruction` and `input` are one task, as in Alpaca. Beside another column, ask."""
        task = _as_text(fields.get(field))
        if has_instruction and field not in self._columns:
            if task == given or task.endswith(_GAP + given):  # `prepare` has joined them before
                return fields
            self._say(logging.INFO, "the task is the columns 'instruction' and 'input' together.")
            return fields | {field: _joined([fields.get(field), given])}
        self._warn_if_unread(field, fields, given, _INPUT, f"{{}},{_INPUT}")
        return fields

    def _warn_if_unread(self, field: str, fields: Row, given: str, name: str, order: str) -> None:
        """`given` is the text in the column `name`. `order` has `{}` for the task's own column."""
        task = _as_text(fields.get(field))
        if task and given.strip() not in task:
            option = f"--column {field}={order.format(self._columns.get(field, 'NAME'))}"
            self._say(
                logging.WARNING,
                f"the column {name!r} is not read. If it is part of the task, use {option}.",
            )

    def _say(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.log(level, "%s: %s", self._source, message)


def is_prose(text: str) -> bool:
    """Whether a cell holds words, and not a date, an id or a name such as `gpt-4`.

    Args:
        text: The cell. In some scripts, words have no spaces between them.
    """
    has_words = len(text.split()) > 1 or not text.isascii()
    return has_words and 2 * sum(map(str.isalpha, text[:200])) > len(text[:200])


@lru_cache(maxsize=256)
def _headers(names: tuple[str, ...]) -> dict[str, str]:
    return {header_key(name): name for name in names}


def _from_chat(fields: Row) -> Row:
    """The instruction and the answer in `messages`, where the row has none of its own."""
    has_task, has_answer = (not is_blank(fields.get(name)) for name in ("instruction", "answer"))
    if has_task and fields.get("answer") is not None:
        return {}
    if (messages := messages_in(structured(fields["messages"]))) is None:
        return {}
    if has_answer and messages[-1]["role"] != "assistant":
        return {"instruction": messages}
    try:
        earlier, answer = last_exchange(messages)
    except InputError:  # `case_of` names the cause
        earlier, answer = messages, None
    return ({} if has_task else {"instruction": earlier}) | (
        {} if has_answer else {"answer": answer}
    )


def _joined(cells: list[Any]) -> Any:
    """The cells that hold something, with an empty line between them."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return _GAP.join(map(_as_text, filled)) if len(filled) > 1 else next(iter(filled), cells[0])


def _as_text(cell: Any) -> str:
    if messages := messages_in(cell):
        with suppress(InputError):
            return instruction_text(messages)
    if isinstance(cell, list | dict | bytes):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell if isinstance(cell, str) else text_of({"cell": cell}, "cell")
