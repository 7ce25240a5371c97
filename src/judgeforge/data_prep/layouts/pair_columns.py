"""Where a row that compares answers keeps them, and where it keeps people's opinions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_lowercase
from typing import Any, NamedTuple

from judgeforge.core.chats import messages_in
from judgeforge.core.criterion import Criterion, name_key
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Instruction, instruction_text
from judgeforge.data_prep.fields import (
    Entry,
    Row,
    UnusableRow,
    case_of,
    header_key,
    is_blank,
    structured,
    text_of,
)
from judgeforge.data_prep.formats.source import Record
from judgeforge.data_prep.formats.texts import SYSTEM_COLUMNS, is_prose
from judgeforge.data_prep.layouts import vote_columns
from judgeforge.data_prep.layouts.shared_prompt import OTHER_PROMPTS, guess_prompt, split_prompt
from judgeforge.data_prep.layouts.winners import (
    Candidate,
    OpinionKind,
    RawOpinion,
    opinions_in,
    ranked_names,
    spread_ranking,
)

PAIR_FIELDS = (
    *("chosen", "rejected", "answer_a", "answer_b", "answers", "model_a", "model_b"),
    *("winner", "ranking", "ranks"),
)
_PROMPTS = ("prompt", "question", "query")
_SHORTEST_TASK = 12  # characters; a shorter text in an unread column is taken for a tag
_STEMS = ("answer", "response", "output")
_SERIES = [
    [f"{stem}{gap}{mark}" for mark in marks]
    for stem in _STEMS
    for gap, marks in (("_", ascii_lowercase), *((gap, range(27)) for gap in ("_", "", "-")))
]
"""The usual names of the answers' columns, such as `answer_a`, `answer_b`, and so on."""
PAIR_HEADERS = (*PAIR_FIELDS, "prompt", *(name for names in _SERIES for name in names[:3]))
_GIVEN_KINDS: dict[str, OpinionKind] = {"winner": "winner", "ranks": "ranks", "ranking": "order"}
_USUAL_KINDS: dict[str, OpinionKind] = {
    **_GIVEN_KINDS,
    "ranking": "ranking",
    **dict.fromkeys(("label", "preference", "preferred", "победитель"), "winner"),
}
_ITEM_TEXTS = ("answer", "body", "text", "content", "html")
_MOST_ANSWERS = 64


class Lineup(NamedTuple):
    """The answers that one row compares.

    Attributes:
        record: The row, without the columns of its answers, and with its whole instruction.
        candidates: The answers, in the row's order.
        chosen: How many of the first are `chosen`, or 0 if the row does not have that form.
        prompt_is_guessed: Whether the instruction is only the words that the answers begin with.
    """

    record: Record
    candidates: Sequence[Candidate]
    chosen: int = 0
    prompt_is_guessed: bool = False

    def entries(self, criterion: Criterion) -> list[Entry]:
        """An entry for each answer. Its `model_id` is its system's name, or else its column's.

        Args:
            criterion: What the answers are judged on.
        """
        number, row, fields = self.record
        sides = ({"answer": c.answer, "model_id": c.model or c.name} for c in self.candidates)
        found = [Entry(number, row | s, fields | s, case_of(fields | s, criterion)) for s in sides]
        if len({entry.case.instruction for entry in found}) > 1:
            raise UnusableRow(OTHER_PROMPTS)
        return found


@dataclass(frozen=True)
class PairFinder:
    """Finds the answers and the opinions in the rows of one file.

    Args:
        given: The columns that the user named for `PAIR_FIELDS`.
        other_given: Those named for any other field, and for criteria by their normalised name.
        other_fields: The names of all other fields, whose columns have a use of their own.
    """

    given: Mapping[str, str]
    other_given: Mapping[str, str]
    other_fields: Collection[str]

    @property
    def has_given_opinions(self) -> bool:
        """Whether the user named a column of winners or rankings, which then always decides."""
        return bool(self.given.keys() & _GIVEN_KINDS.keys())

    def compares(self, record: Record) -> bool:
        """Whether a row has several answers in place of one.

        Args:
            record: The row.
        """
        # `fields` can have an answer that was taken from `messages`, which is then the chosen one.
        own = (record.fields if "answer" in self.other_given else record.row).get("answer")
        if not is_blank(own) and not self.given.keys() & {"chosen", "answer_a", "answers"}:
            return False
        columns = set(map(header_key, self._answer_columns(record.row)))
        if "" in columns and record.fields.get("answer") is not None:  # a lone `chosen` is a flag
            return False
        return bool(columns) and header_key(self.other_given.get("answer", "answer")) not in columns

    def lineup(self, record: Record, is_sheet: bool, repeats_prompt: bool = False) -> Lineup:
        """The answers of a row that `compares`. A fault in them is an `UnusableRow`.

        Args:
            record: The row.
            is_sheet: Whether lists are written as text in its cells.
            repeats_prompt: Whether the file's answers begin with a copy of their prompt.
        """
        row, columns = record.row, self._answer_columns(record.row)
        if "" in columns:
            hint = "name it with --column answer_b=NAME, --column rejected=NAME or the like"
            raise UnusableRow("one of a pair's two columns is missing", hint)
        cells = [
            _from_sheet(row.get(name), len(columns) == 1) if is_sheet else row.get(name)
            for name in columns
        ]
        groups = [list(_candidates(name, cell)) for name, cell in zip(columns, cells, strict=True)]
        found = [candidate for group in groups for candidate in group]
        if not all(groups) or not 2 <= len(found) <= _MOST_ANSWERS:
            raise UnusableRow(f"a row compares from 2 to {_MOST_ANSWERS} answers")
        is_chosen = columns[0] == self._column(row, "chosen")
        has_prompt_column = "instruction" in record.fields or any(
            name in _headers(tuple(row)) for name in _PROMPTS
        )
        try:
            prompt = self._prompt(record, is_sheet)
            instruction, answers = split_prompt(prompt, [c.answer for c in found], repeats_prompt)
            if is_guessed := is_chosen and not instruction and not has_prompt_column:
                instruction, answers = guess_prompt(answers)
            instruction = self._under_system_prompt(row, instruction)
        except UnusableRow:
            raise
        except InputError as error:
            raise UnusableRow("unreadable instruction", str(error)) from error
        if is_guessed:
            self._refuse_possible_task(record, columns)
        marks = ascii_lowercase[: len(found)]
        named = [text_of(row, self._column(row, f"model_{mark}")).strip() for mark in marks]
        models = iter(named if len(set(named)) == len(found) else ())
        candidates = [
            one._replace(answer=answer, model=next(models, ""))
            for one, answer in zip(found, answers, strict=True)
        ]
        fields = {name: cell for name, cell in record.fields.items() if name not in columns}
        record = record._replace(fields=fields | {"instruction": instruction})
        chosen = len(groups[0]) if is_chosen and not self.has_given_opinions else 0
        return Lineup(record, candidates, chosen, is_guessed)

    def own_opinions(self, row: Row, name: str, criteria: Sequence[str]) -> list[RawOpinion]:
        """The opinions in the columns that belong to a criterion.

        Args:
            row: The row, under its own column names.
            name: The criterion's name.
            criteria: The names of all the criteria that may have a column.
        """
        if given := self.other_given.get(name_key(name)):
            return _opinions(row, vote_columns.given_columns(tuple(row), given), "winner")
        return _opinions(row, vote_columns.named_columns(tuple(row), name, (*criteria,)), "winner")

    def opinions(self, row: Row) -> list[RawOpinion]:
        """The opinions that belong to no particular criterion.

        Args:
            row: The row, under its own column names.
        """
        headers = tuple(row)
        named = {"winner": self.other_given.get("annotations", "")} | dict(self.given)
        if given := {field: named[field] for field in _GIVEN_KINDS if named.get(field)}:
            return [
                opinion
                for field, names in given.items()
                for opinion in _opinions(
                    row, vote_columns.given_columns(headers, names), _GIVEN_KINDS[field]
                )
            ]
        for name, kind in _USUAL_KINDS.items():
            if found := _opinions(row, vote_columns.named_columns(headers, name, ()), kind):
                return found
        if found := _opinions(row, vote_columns.rater_columns(headers), "winner"):
            return found
        questions = [name for name, cell in row.items() if _is_question(cell)]
        if len(questions) > 1:
            questions = [name for name in questions if ranked_names(row[name])] or questions
        if len(questions) > 1:
            hint = f"name one of {questions} with --column winner=NAME"
            raise UnusableRow("several questions", hint)
        return [opinion for name in questions for opinion in opinions_in(row[name], "winner")]

    def _column(self, row: Row, field: str) -> str:
        """The header of a field's column, or `""`."""
        return _headers(tuple(row)).get(header_key(self.given.get(field, field)), "")

    def _answer_columns(self, row: Row) -> list[str]:
        """The columns of the first form that the row has any answer in."""
        forms = self._forms(row)
        return next((own for own in forms if not all(is_blank(row.get(n)) for n in own)), [])

    def _forms(self, row: Row) -> Iterator[list[str]]:
        if "answers" in self.given:
            named = (name.strip() for name in self.given["answers"].split(","))
            given = [vote_columns.given_columns(tuple(row), name).votes for name in named]
            yield _up_to_the_last_answer(row, [name for found in given for name, _ in found])
        sides = [("answer_a", "answer_b"), ("chosen", "rejected")]
        for pair in sorted(sides, key=lambda pair: pair[0] not in self.given):
            columns = [self._column(row, field) for field in pair]
            if pair[0] == "answer_a" and not self.given.keys() & {*pair}:
                yield from (_up_to_the_last_answer(row, own) for own in _series(tuple(row)))
            if any(columns):
                yield columns
        if isinstance(structured(row.get(listed := self._column(row, "answers"))), list):
            yield [listed]
        # A labelling tool's ranking names the columns, or the items of a list, that it ranks.
        for names in filter(None, map(ranked_names, filter(_is_question, row.values()))):
            if all(name in row for name in names):
                yield [name for name in row if name in names]
            yield [name for name, cell in row.items() if {*names} <= _ids(cell)][:1]

    def _prompt(self, record: Record, is_sheet: bool) -> Instruction:
        row, headers = record.row, _headers(tuple(record.row))
        cells = [record.fields.get("instruction")]
        if "instruction" not in self.other_given and is_blank(row.get("instruction")):
            named = [row[headers[name]] for name in _PROMPTS if name in headers]
            cells = [next((cell for cell in named if not is_blank(cell)), None)]
            if cells[0] is None and (chat := messages_in(record.fields.get("messages"))):
                cells = [chat[:-1] if chat[-1]["role"] == "assistant" else chat]
            cells.append(row.get(headers.get("input", "")))
        cells = [_from_sheet(cell, False) if is_sheet else cell for cell in cells]
        parts = [
            messages_in(cell) or text_of({"instruction": cell}, "instruction")
            for cell in cells
            if not is_blank(cell)
        ]
        texts = list(map(instruction_text, parts))
        if len(texts) == 2 and not f"\n\n{texts[0]}".endswith(f"\n\n{texts[1]}"):
            return "\n\n".join(texts)
        return parts[0] if parts else ""

    def _unread_texts(self, row: Row) -> dict[str, str]:
        """The prose in the columns that are no field's, by their header."""
        given = ",".join([*self.given.values(), *self.other_given.values()]).split(",")
        used = set(map(header_key, (*given, *self.other_fields, *PAIR_FIELDS)))
        return {
            name: cell
            for name, cell in row.items()
            if isinstance(cell, str) and is_prose(cell) and header_key(name) not in used
        }

    def _under_system_prompt(self, row: Row, instruction: Instruction) -> Instruction:
        """The chat that the answers were written for, unless the user named the task's columns."""
        cells = {name: cell for name, cell in row.items() if header_key(name) in SYSTEM_COLUMNS}
        if not (cells and instruction) or "instruction" in self.other_given:
            return instruction
        system = next(iter(self._unread_texts(cells).values()), "")
        if system.strip() in instruction_text(instruction):
            return instruction
        if isinstance(instruction, str):
            instruction = [{"role": "user", "content": instruction}]
        return instruction_text([{"role": "system", "content": system}, *instruction])

    def _refuse_possible_task(self, record: Record, answers: Sequence[str]) -> None:
        """Answers can open alike by chance, so no prompt is guessed beside what may be the task."""
        for name, text in self._unread_texts(record.row).items():
            is_other = name not in answers and header_key(name) not in SYSTEM_COLUMNS
            if is_other and len(text) >= _SHORTEST_TASK:
                raise InputError(
                    f"Row {record.number} has no column for its task. If {name!r} is the task, use "
                    f"--column instruction={name}. If it is a note, use --column comment={name}."
                )


@lru_cache(maxsize=256)
def _headers(names: tuple[str, ...]) -> dict[str, str]:
    return {header_key(name): name for name in names}


@lru_cache(maxsize=256)
def _series(names: tuple[str, ...]) -> list[list[str]]:
    headers = _headers(names)
    found = ([headers[name] for name in series if name in headers] for series in _SERIES)
    return [columns for columns in found if len(columns) > 1]


def _up_to_the_last_answer(row: Row, columns: list[str]) -> list[str]:
    """A row need not fill the third column of answers, or any later one."""
    filled = [place for place, name in enumerate(columns, 1) if not is_blank(row[name])]
    return columns[: max([2, *filled])]


def _from_sheet(cell: Any, is_list: bool) -> Any:
    """An answer that looks like a list stays text, unless it is a chat."""
    value = structured(cell)
    return value if is_list else messages_in(value) or messages_in([value]) or cell


def _candidates(column: str, cell: Any) -> Iterator[Candidate]:
    if not isinstance(cell, list) or messages_in(cell):
        yield Candidate(column, messages_in([cell]) or cell)
        return
    for number, item in enumerate(cell, 1):
        name = f"{column}[{number}]" if len(cell) > 1 else column
        if isinstance(item, dict):
            text = next((item[key] for key in _ITEM_TEXTS if item.get(key) is not None), None)
            yield Candidate(text_of(item, "id") or name, text)
        else:
            yield Candidate(name, item)


def _ids(cell: Any) -> set[str]:
    items = structured(cell)
    listed = items if isinstance(items, list) else ()
    return {str(item.get("id")) for item in listed if isinstance(item, dict)}


def _is_question(cell: Any) -> bool:
    """Whether a cell holds people's responses, as a labelling tool's export has them."""
    first = cell[0] if isinstance(cell, list) and cell else None
    return isinstance(first, dict) and ("score" in first or {"value", "status"} <= first.keys())


def _opinions(row: Row, columns: vote_columns.VoteColumns, kind: OpinionKind) -> list[RawOpinion]:
    if kind != "winner" and (numbers := spread_ranking([row[name] for name, _ in columns.votes])):
        return [RawOpinion(numbers, kind)]
    return [
        opinion._replace(
            comment=opinion.comment or text_of(row, comments or ""),
            rater=name if len(columns.votes) > 1 else opinion.rater,
        )
        for name, comments in columns.votes
        for opinion in opinions_in(row[name], kind)
    ]
