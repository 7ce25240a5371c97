"""A source of rows under the user's column names and choice of criteria."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from judgeforge.core.config import ReadConfig
from judgeforge.core.criterion import (
    Criterion,
    criterion_named,
    is_criterion_file,
    load_criteria,
    normalise,
)
from judgeforge.core.errors import InputError, nearest
from judgeforge.core.rating import Case, Rating
from judgeforge.data_prep.fields import (
    UnusableRow,
    case_of,
    is_blank,
    own_criterion,
    text_of,
    votes_of,
)
from judgeforge.data_prep.readers import Row, read_rows

logger = logging.getLogger(__name__)

FIELDS = (
    *("instruction", "answer", "reference_answer", "criteria_name", "rubrics", "higher_is_better"),
    *("annotations", "criteria_score", "task_type", "model_id"),
)
MODEL_COMMENT = "model_comment"
NOT_CHOSEN = "not on a chosen criterion"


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


@dataclass
class LeftOut:
    """The rows that were not used, by reason."""

    rows: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    first_cause: str = ""

    def add(self, number: int, error: UnusableRow) -> None:
        self.rows[error.reason].append(number)
        if error.reason != NOT_CHOSEN and not self.first_cause:
            self.first_cause = f"row {number}: {error}"

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(numbers) for reason, numbers in self.rows.items()}


class Table:
    """Can be read more than once, so a file is checked before a model loads and never held whole.

    `--criterion` chooses among rows that name their criterion, and supplies it to rows that do
    not. `known` are the judge's own criteria.
    """

    def __init__(
        self, source: str | Path, config: ReadConfig | None = None, known: Sequence[Criterion] = ()
    ) -> None:
        self.source, self._config, self._known = str(source), config or ReadConfig(), known
        for name in self._config.columns:
            if name not in FIELDS:
                raise InputError(f"--column: {name!r} is not a field. {nearest(name, FIELDS)}")
        self._from_files: list[Criterion] = []
        self._names: dict[str, str] = {}
        for item in self._config.criteria:
            if is_criterion_file(item):
                self._from_files += load_criteria(item)
            else:
                self._names[normalise(item)] = item
        self._chosen = {normalise(c.name): c.name for c in self._from_files} | self._names
        self._rows_name_criteria = True

    @cached_property
    def case_count(self) -> int:
        """Counting reads, and so checks, every row."""
        return sum(1 for _ in self.cases())

    def cases(self) -> Iterator[Entry]:
        """Everything to be scored. A row that cannot be is an error."""
        if self._chosen and not self._chosen.keys() & self._named_by_rows:
            self._rows_name_criteria = False  # criteria that no row names are asked of every row
        else:
            # Where rows bring their own rubrics, a file's other criteria were meant to be asked.
            first = next(self._rows())[2]
            self._refuse_unmatched_names(also_from_files=not is_blank(first.get("rubrics")))
        for number, row, fields in self._rows():
            try:
                for criterion in self._criteria_of(fields):
                    yield Entry(number, row, fields, case_of(fields, criterion))
            except UnusableRow as error:
                if error.reason != NOT_CHOSEN:
                    raise InputError(f"{self.source}, row {number}: {error}.") from error

    @cached_property
    def ratings(self) -> tuple[list[tuple[Entry, Rating]], LeftOut]:
        """The rows that have gold, and an account of the others."""
        self._refuse_unmatched_names()
        rated, left_out = [], LeftOut()
        texts: dict[str, str] = {}  # one copy of an answer serves all of its criteria
        for number, row, fields in self._rows(texts):
            try:
                criteria = self._criteria_of(fields)
                if len(criteria) > 1:
                    raise UnusableRow("no criteria_name", "choose one criterion with --criterion")
                case = case_of(fields, criteria[0])
                marked = text_of(fields, f"{MODEL_COMMENT}_by")
                comment = text_of(fields, MODEL_COMMENT).strip() if marked else ""
                rating = Rating(case, votes_of(fields, case.criterion), comment)
                rated.append((Entry(number, row, fields, case), rating))
            except UnusableRow as error:
                left_out.add(number, error)
        self._refuse_two_directions(entry for entry, _ in rated)
        if not rated:
            hint = " Votes go in annotations or criteria_score." * ("no votes" in left_out.rows)
            raise InputError(f"{self.source} has no usable rating; {left_out.first_cause}.{hint}")
        if left_out.first_cause:
            logger.warning(
                "%s: left out %s. The first is %s.",
                self.source,
                "; ".join(f"{count} ({reason})" for reason, count in left_out.counts.items()),
                left_out.first_cause,
            )
        return rated, left_out

    def _rows(self, texts: dict[str, str] | None = None) -> Iterator[tuple[int, Row, Row]]:
        """(number, row, the row with the user's columns also under judgeforge's names)."""
        columns, first = self._config.columns, True
        for number, row in islice(read_rows(self.source), self._config.limit):
            if texts is not None:
                row = {k: texts.setdefault(v, v) if type(v) is str else v for k, v in row.items()}
            if first:
                self._require_columns(number, row, {"instruction", "answer", *columns})
                first = False
            renamed = {name: row.get(column) for name, column in columns.items()}
            yield number, row, row | renamed if renamed else row
        if first:
            raise InputError(f"{self.source} has no rows.")

    def _require_columns(self, number: int, row: Row, fields: Iterable[str]) -> None:
        for name in sorted(fields):
            column = self._config.columns.get(name, name)
            if column not in row:
                raise InputError(
                    f"{self.source}, row {number}: no column {column!r} among {list(row)}. "
                    f"Name the one to use with --column {name}=NAME."
                )

    def _criteria_of(self, fields: dict[str, Any]) -> list[Criterion]:
        name = text_of(fields, "criteria_name") if self._rows_name_criteria else ""
        if not name.strip():
            return self._default_criteria(fields)
        if self._chosen and normalise(name) not in self._chosen:
            raise UnusableRow(NOT_CHOSEN)
        if any(normalise(c.name) == normalise(name) for c in self._from_files):
            return [criterion_named(name, self._from_files)]
        if is_blank(fields.get("rubrics")):
            try:
                return [criterion_named(name, self._known)]
            except InputError as error:
                raise UnusableRow("no rubrics", str(error).rstrip(".")) from error
        return [own_criterion(fields, self._known)]

    def _default_criteria(self, fields: dict[str, Any]) -> list[Criterion]:
        if self._chosen:
            named = [criterion_named(name, self._known) for name in self._names.values()]
            return self._from_files + named
        if not self._known or not is_blank(fields.get("rubrics")):
            raise UnusableRow("no criteria_name", "add that column, or use --criterion FILE.yaml")
        return list(self._known)

    def _refuse_two_directions(self, entries: Iterable[Entry]) -> None:
        first: dict[tuple[str, str], Criterion] = {}
        for entry in entries:
            criterion = entry.case.criterion
            if first.setdefault((criterion.name, criterion.rubric), criterion) != criterion:
                raise InputError(
                    f"{self.source}, row {entry.number}: higher_is_better differs from earlier "
                    f"rows of {criterion.name!r}. Give it on all of them, or in a criterion file."
                )

    @cached_property
    def _named_by_rows(self) -> dict[str, str]:
        names = {str(fields.get("criteria_name") or "") for _, _, fields in self._rows()}
        return {normalise(name): name for name in names if name.strip()}

    def _refuse_unmatched_names(self, also_from_files: bool = False) -> None:
        named = self._named_by_rows if self._chosen else {}
        # A criterion file may hold more than the rows use, but a name was typed to be matched.
        wanted = (
            self._names if self._chosen.keys() & named and not also_from_files else self._chosen
        )
        for key, name in wanted.items():
            if named and key not in named:
                raise InputError(
                    f"{self.source}: no row is on the criterion {name!r}. "
                    + nearest(name, named.values())
                )
