"""A source of rows under the user's column names and choice of criteria."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from judgeforge.core.builtin import builtin_named, find_criterion
from judgeforge.core.config import ReadConfig
from judgeforge.core.criterion import (
    Criterion,
    criterion_named,
    is_criterion_file,
    load_criteria,
    normalise,
)
from judgeforge.core.errors import InputError, nearest
from judgeforge.core.rating import Rating
from judgeforge.data_prep import layouts
from judgeforge.data_prep.fields import (
    Entry,
    Row,
    UnusableRow,
    case_of,
    is_blank,
    own_criterion,
    text_of,
)
from judgeforge.data_prep.source import Record, Source
from judgeforge.data_prep.votes import OFF_THE_SCALE, votes_of

logger = logging.getLogger(__name__)

FIELDS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("instruction", "answer", "reference_answer", "task_type", "model_id"), ()),
    **dict.fromkeys(("criteria_name", "rubrics", "higher_is_better", "sensitive_to"), ()),
    **dict.fromkeys(("annotations", "criteria_score"), ()),
    "rater": layouts.RATERS,
    "comment": ("комментарий",),
}
_GOLD = ("annotations", "criteria_score")
MODEL_COMMENT = "model_comment"
NOT_CHOSEN = "not on a chosen criterion"
_WHERE_VOTES_GO = (
    " Votes go in a column named after the criterion, or in the one that"
    " --column criteria_score=NAME names."
)


@dataclass
class LeftOut:
    """The rows that were not used, by reason."""

    rows: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    first_cause: str = ""
    rows_read: int = 0

    def add(self, number: int, error: UnusableRow) -> None:
        self.rows[error.reason].append(number)
        if error.reason != NOT_CHOSEN and not self.first_cause:
            self.first_cause = f"row {number}: {error}"

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(numbers) for reason, numbers in self.rows.items()}


class Table:
    """`--criterion` chooses among rows that name their criterion, and supplies it to rows that do
    not. `known` are the judge's own criteria.
    """

    def __init__(
        self, source: str | Path, config: ReadConfig | None = None, known: Sequence[Criterion] = ()
    ) -> None:
        self.source, self._config, self._known = str(source), config or ReadConfig(), known
        self._from_files: list[Criterion] = []
        self._names: dict[str, str] = {}
        self._typed_as: dict[str, str] = {}
        for item in self._config.criteria:
            if is_criterion_file(item):
                self._from_files += load_criteria(item)
            else:
                self._names[normalise(item)] = item
        self._chosen = {normalise(c.name): c.name for c in self._from_files} | self._names
        self._rows_name_criteria, self._reads_votes = True, False
        # Votes can lie in several columns, or under a criterion's name, which are no plain fields.
        named = {*self._chosen, *(normalise(criterion.name) for criterion in known)}
        given = self._config.columns
        self._votes_in = {
            normalise(name): columns
            for name, columns in given.items()
            if name == "annotations" or (name not in FIELDS and normalise(name) in named)
        }
        plain = {name: one for name, one in given.items() if normalise(name) not in self._votes_in}
        reading = self._config.model_copy(update={"columns": plain})
        self._records = Source(source, reading, FIELDS, ("instruction", "answer"))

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
            first = next(iter(self._records)).fields
            self._refuse_unmatched_names(also_from_files=not is_blank(first.get("rubrics")))
        for number, row, fields in self._records:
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
        self._reads_votes = True
        rated, left_out = [], LeftOut()
        texts: dict[str, str] = {}
        for number, row, fields in self._records:
            left_out.rows_read += 1
            record = Record(number, *_sharing_texts(row, fields, texts))
            try:
                parts = self._by_criterion(record)
            except UnusableRow as error:
                parts = []
                left_out.add(number, error)
            for criterion, part in parts:
                try:
                    rated.append(self._rated(part, criterion))
                except UnusableRow as error:
                    self._refuse_borrowed_scale(criterion, number, error)
                    left_out.add(number, error)
        rated = layouts.merge_raters(rated)
        self._refuse_two_directions(entry for entry, _ in rated)
        if not rated:
            hint = _WHERE_VOTES_GO * ("no votes" in left_out.rows)
            raise InputError(f"{self.source} has no usable rating; {left_out.first_cause}.{hint}")
        if left_out.first_cause:
            logger.warning(
                "%s: left out %s. The first is %s.",
                self.source,
                "; ".join(f"{count} ({reason})" for reason, count in left_out.counts.items()),
                left_out.first_cause,
            )
        return rated, left_out

    def _rated(self, record: Record, criterion: Criterion) -> tuple[Entry, Rating]:
        fields = record.fields
        case, marked = case_of(fields, criterion), text_of(fields, f"{MODEL_COMMENT}_by")
        comment = text_of(fields, MODEL_COMMENT).strip() if marked else ""
        votes = votes_of(fields, criterion, self._config.missing)
        return Entry(*record, case), Rating(case, votes, comment)

    def _by_criterion(self, record: Record) -> list[tuple[Criterion, Record]]:
        """A row for each criterion that this one rates, with its votes in `annotations`."""
        number, row, fields = record
        criteria, names = self._criteria_of(fields), tuple(row)
        if len(criteria) == 1 and (given := self._votes_in.get("annotations")):
            found = [layouts.vote_columns(names, None, given)]
        elif len(criteria) == 1 and not all(is_blank(fields.get(name)) for name in _GOLD):
            return [(criteria[0], record)]
        else:
            found = [self._columns_of(criterion.name, names) for criterion in criteria]
        if not any(found) and len(criteria) == 1:
            found = [layouts.vote_columns(names, None, None)]
        elif not any(found) and any(name in fields for name in _GOLD):
            raise UnusableRow("no criteria_name", "choose one criterion with --criterion")
        # A comment on a row that rates several criteria belongs to none of them.
        shared = {"criteria_score": None} | ({"comment": None} if len(criteria) > 1 else {})
        return [
            (criterion, Record(number, row, fields | shared | {"annotations": cells}))
            for criterion, columns in zip(criteria, found, strict=True)
            for cells in [layouts.cells_of(row, columns)]
            if columns or self._chosen or not any(found)
        ]

    def _columns_of(self, name: str, names: tuple[str, ...]) -> layouts.Columns:
        name = self._typed_as.get(name, name)
        return layouts.vote_columns(names, name, self._votes_in.get(normalise(name)))

    @cached_property
    def _by_name(self) -> list[Criterion]:
        """Those chosen by name alone: the judge's, or one that fits their votes, or a built-in."""
        own, found = {normalise(criterion.name) for criterion in self._known}, []
        for key, name in self._names.items():
            is_known = key in own or (builtin_named(name) and not self._reads_votes)
            rows = () if is_known else self._records
            cells = [cell for record in rows for cell in self._cells_of(name, record)]
            fitted = cells and layouts.criterion_for_column(name, cells, self._config.missing)
            found.append(fitted or find_criterion(name, self._known))
            self._typed_as[found[-1].name] = name  # a built-in's key is not its name
        return found

    def _cells_of(self, name: str, record: Record) -> list[Any]:
        """Where a row has its votes on this criterion."""
        names = tuple(record.row)
        cells: list[Any] = layouts.cells_of(record.row, self._columns_of(name, names))
        if len(self._chosen) > 1 or record.fields.get("criteria_name"):
            return cells
        raters = layouts.vote_columns(names, None, self._votes_in.get("annotations"))
        gold = [record.fields[one] for one in _GOLD if not is_blank(record.fields.get(one))]
        given = layouts.cells_of(record.row, raters)
        return given if "annotations" in self._votes_in else gold or cells or given

    def _refuse_borrowed_scale(self, criterion: Criterion, number: int, error: UnusableRow) -> None:
        borrowed = criterion is builtin_named(criterion.name) and criterion not in self._known
        if borrowed and error.reason == OFF_THE_SCALE:
            raise InputError(
                f"{self.source}, row {number}: {error}, the scale of the built-in "
                f"{criterion.name!r}. Give your own rubric with --criterion FILE.yaml."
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
                return [find_criterion(name, self._known)]
            except InputError as error:
                raise UnusableRow("no rubrics", str(error).rstrip(".")) from error
        return [own_criterion(fields, self._known)]

    def _default_criteria(self, fields: dict[str, Any]) -> list[Criterion]:
        if self._chosen:
            return self._from_files + self._by_name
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
        names = {str(fields.get("criteria_name") or "") for _, _, fields in self._records}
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


def _sharing_texts(row: Row, fields: Row, texts: dict[str, str]) -> tuple[Row, Row]:
    """One copy of an answer serves all of its criteria."""
    own, named = (
        {k: texts.setdefault(v, v) if type(v) is str else v for k, v in columns.items()}
        for columns in (row, {} if fields is row else fields)
    )
    return own, named or own
