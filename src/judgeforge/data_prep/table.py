"""A source of rows under the user's column names and choice of criteria."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NoReturn

from judgeforge.core.builtin import builtin_named, find_criterion
from judgeforge.core.config import ReadConfig
from judgeforge.core.criterion import Criterion, name_key
from judgeforge.core.errors import InputError, nearest
from judgeforge.core.language import Language
from judgeforge.core.rating import Case
from judgeforge.data_prep.fields import Entry, Row, UnusableRow, case_of, is_blank
from judgeforge.data_prep.formats.source import Record, RowForm, Source
from judgeforge.data_prep.layouts import vote_columns
from judgeforge.data_prep.layouts.collecting import NO_VOTES, collect_ratings
from judgeforge.data_prep.layouts.criterion_choice import (
    NOT_CHOSEN,
    CriterionChoice,
    NamedCriterion,
)
from judgeforge.data_prep.layouts.pair_columns import PAIR_FIELDS, PAIR_HEADERS, PairFinder
from judgeforge.data_prep.layouts.pairs import NO_WINNER, PairReader
from judgeforge.data_prep.layouts.rated import LeftOut, TableRatings
from judgeforge.data_prep.split_files import read_split, split_version

logger = logging.getLogger(__name__)

FIELDS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("instruction", "answer", "reference_answer", "task_type", "model_id"), ()),
    **dict.fromkeys(("criteria_name", "rubrics", "levels", "higher_is_better", "sensitive_to"), ()),
    **dict.fromkeys(("annotations", "criteria_score", "conversation_id", "messages"), ()),
    **dict.fromkeys(("checklist", "met"), ()),
    "rater": vote_columns.RATERS,
    "comment": ("комментарий",),
}
_WHERE_VOTES_GO = (
    " Votes go in a column named after the criterion. --column criteria_score=NAME names another,"
    " and --column annotations=A,B names a column for each rater. A checklist's go in `met`."
)
_WHERE_WINNERS_GO = (
    " The better answer is named in a column `winner`. --column winner=NAME names another, and"
    " --column winner=A,B names a column for each rater."
)


class Table:
    """The rows of a file, as cases to score or as people's ratings and pairs.

    A split that `prepare` wrote is read back as it was stored.

    Args:
        source: A file or a hub data set, or a `Source` that has already read one.
        config: The columns, the criteria and how the file is read. Its `criteria` choose among
            rows that name their criterion, and supply one to rows that do not.
        known: The judge's own criteria.
        default: The criterion to score a row on where there is no other. Votes are never read
            on it, since the raters did not see it.
        key_language: The language that a built-in criterion's key gives: the judge's
            `record.language`.
    """

    def __init__(
        self,
        source: str | Path | Source,
        config: ReadConfig | None = None,
        known: Sequence[Criterion] = (),
        default: Criterion | None = None,
        key_language: Language = "en",
    ) -> None:
        config = config or ReadConfig()
        self.source, self.default = str(source), default
        self._config = config
        self._choice = CriterionChoice(config.criteria, known, key_language)
        names = self._choice.column_names
        # Votes can lie in several columns, or under a criterion's name, which are no plain fields.
        of_votes = {*map(name_key, names)} - FIELDS.keys() | {"annotations"}
        votes_in = {name_key(n): c for n, c in config.columns.items() if name_key(n) in of_votes}
        plain = {n: column for n, column in config.columns.items() if name_key(n) not in of_votes}
        self._finder = vote_columns.VoteFinder(
            self.source, votes_in, tuple(names), config.missing, "criteria_score" in plain
        )
        of_pairs = {name: plain.pop(name) for name in PAIR_FIELDS if name in plain}
        finder = PairFinder(of_pairs, plain | votes_in, FIELDS)
        pairs = RowForm(PAIR_HEADERS, lambda record: bool(of_pairs) or finder.compares(record))
        reading = config.model_copy(update={"columns": plain})
        self._records = Source(source, reading, FIELDS, ("instruction", "answer"), names, pairs)
        self._pairs = PairReader(self._records, config, self._choice, finder)

    @cached_property
    def case_count(self) -> int:
        """The number of cases. Counting reads, and so checks, every row."""
        return sum(1 for _ in self.cases())

    def cases(self, as_rated: bool = False) -> Iterator[Entry]:
        """Everything to be scored. A row that cannot be scored is an error.

        Args:
            as_rated: Whether votes that have no rubric keep their bare scale even where their
                criterion has a built-in name, so that verdicts can be set against them.
        """
        if self._stored:
            return iter(self._stored.entries)
        return chain.from_iterable(self.case_groups(as_rated))

    def case_groups(
        self, as_rated: bool = False, faults: dict[int, UnusableRow] | None = None
    ) -> Iterator[list[Entry]]:
        """For each row and criterion, the row's answer, or all the answers that it compares.

        Args:
            as_rated: As for `cases`.
            faults: If given, a row that cannot be scored goes here by its number, and is no error.
        """
        if self._stored and not self._stored.pairs:
            yield from ([entry] for entry in self._stored.entries)
            return
        self._refuse_absent(self._pairs.finder.given)
        choice, named = self._choice, self._named_by_rows
        # Criteria that no row names are asked of every row.
        of_every_row = choice.chosen and not choice.chosen.keys() & named
        if not of_every_row:
            # Where rows bring their own rubrics, a file's other criteria were meant to be asked.
            first = next(iter(self._records)).fields
            choice.refuse_unmatched(self.source, named, not is_blank(first.get("rubrics")))
        for record in self._records:
            number, row, fields = record
            try:
                if self._pairs.finder.compares(record):
                    own = None if of_every_row else choice.named_by(fields)
                    yield from self._compared(record, own)
                    continue
                if items := choice.checklist(fields):
                    for item in items:
                        case = case_of(fields, item.criterion)
                        yield [Entry(number, row, fields, case, item.points)]
                    continue
                own = None if of_every_row else choice.named_by(fields)
                for asked in [own] if own else self._for_unnamed(fields):
                    criterion = asked.criterion or self._by_name(asked.name, as_rated)
                    yield [Entry(number, row, fields, case_of(fields, criterion))]
            except UnusableRow as error:
                if faults is not None:
                    faults[number] = error
                elif error.reason != NOT_CHOSEN:
                    raise InputError(f"{self.source}, row {number}: {error}.") from error

    @cached_property
    def ratings(self) -> TableRatings:
        """People's ratings, and an account of what was left out. Having none is an error.

        Model-labelled ratings are left out, unless the file has no others.
        """
        return self.all_ratings.by_people()

    @cached_property
    def all_ratings(self) -> TableRatings:
        """The same as `ratings`, with every model-labelled one. These are for learning from."""
        if self._stored:
            return self._stored
        self._choice.refuse_unmatched(self.source, self._named_by_rows, False)
        read = self._collect(votes_expected=True)
        for asked in self._choice.criteria if not self._named_by_rows else ():
            voted = name_key(asked.name) in read.bare_scales
            if not (asked.criterion or voted or self._pairs.has_read(asked)):
                self._refuse_without_votes(asked.name)
        if not read.usable:
            hint = _WHERE_VOTES_GO * (NO_VOTES in read.left_out.rows)
            hint += _WHERE_WINNERS_GO * (NO_WINNER in read.left_out.rows)
            raise InputError(
                f"{self.source} has no usable rating; {read.left_out.first_cause}.{hint}"
            )
        return self._reported(read)

    @cached_property
    def optional_ratings(self) -> TableRatings:
        """The same as `ratings`, for a file in which only some rows or none have votes."""
        return self._stored or self._reported(self._collect(votes_expected=False))

    def unrated(self) -> list[Entry]:
        """The distinct cases that have no votes. Any other row is counted in `optional_ratings`."""
        read, faults = self.optional_ratings, dict[int, UnusableRow]()
        counted = {number for numbers in read.left_out.rows.values() for number in numbers}
        counted |= {entry.number for entry, _ in read.pairs}
        voted, found = {rating.case for rating in read.usable}, dict[Case, Entry]()
        for entry in chain.from_iterable(self.case_groups(True, faults)):
            if entry.number not in counted and entry.case not in voted:
                found.setdefault(entry.case, entry)
        for number in sorted(faults.keys() - counted):
            read.left_out.add(number, faults[number])
        if not found and not read.usable:
            raise InputError(f"{self.source} has no usable row; {read.left_out.first_cause}.")
        return list(found.values())

    def without_renamed(self, entry: Entry) -> Entry:
        """An entry without the columns that `--column` named, so that no vote is written twice.

        Args:
            entry: One of this table's rows. Its fields keep the names that they were read under.
        """
        read = {
            header
            for given in self._config.columns.values()
            for pair in vote_columns.given_columns(tuple(entry.row), given).votes
            for header in pair
        } - FIELDS.keys()
        return replace(entry, fields={k: v for k, v in entry.fields.items() if k not in read})

    @cached_property
    def _stored(self) -> TableRatings | None:
        """A split's ratings. None for another file, or where the options reinterpret the rows."""
        path, config, choice = Path(self.source), self._config, self._choice
        if config.columns or config.missing or not split_version(path):
            return None
        rated = list(islice(read_split(path, choice.known), config.limit))
        stored = {entry.case.criterion for entry, _ in rated}
        from_files = {
            one.criterion for one in choice.criteria if name_key(one.name) not in choice.names
        }
        named = {name_key(criterion.name) for criterion in stored}
        if not rated or not from_files <= stored or not choice.chosen.keys() <= named:
            return None
        left_out, kept = LeftOut(rows_read=len(rated)), []
        for entry, feedback in rated:
            if choice.chosen and name_key(entry.case.criterion.name) not in choice.chosen:
                left_out.add(entry.number, UnusableRow(NOT_CHOSEN))
            else:
                kept.append((entry, feedback))
        return TableRatings.of(kept, left_out)

    def _collect(self, votes_expected: bool) -> TableRatings:
        self._refuse_absent({**self._finder.given, **self._pairs.finder.given})
        return collect_ratings(
            self._records, self._choice, self._finder, self._pairs, votes_expected
        )

    def _compared(self, record: Record, own: NamedCriterion | None) -> Iterator[list[Entry]]:
        lineup = self._pairs.lineup(record)
        has_criteria = self._choice.column_names or self.default
        unnamed = self._for_unnamed if has_criteria else lambda _: [self._pairs.default]
        for asked in [own] if own else unnamed(record.fields):
            yield lineup.entries(self._pairs.criterion(asked))

    def _refuse_absent(self, given: Mapping[str, str]) -> None:
        if given:
            headers = {name for _, row, _ in self._records for name in row}
            for columns in given.values():
                vote_columns.refuse_absent(columns, headers)

    def _refuse_without_votes(self, name: str) -> NoReturn:
        near = [*next(iter(self._records)).row, *(c.name for c in self._choice.known)]
        raise InputError(
            f"{self.source} has no votes on {name!r}. {nearest(name, near)}{_WHERE_VOTES_GO}"
        )

    def _reported(self, read: TableRatings) -> TableRatings:
        if read.left_out.first_cause:
            logger.warning("%s: %s", self.source, read.left_out)
        return read

    def _for_unnamed(self, fields: Row) -> list[NamedCriterion]:
        has_no_other = not self._choice.column_names and is_blank(fields.get("rubrics"))
        if self.default and has_no_other:
            return [NamedCriterion(self.default.name, self.default)]
        return self._choice.for_unnamed(fields)

    def _by_name(self, name: str, as_rated: bool) -> Criterion:
        """The criterion for a name that has no rubric: a built-in one, or its votes' scale."""
        wants_votes = as_rated or not builtin_named(name)
        bare: Mapping[str, Criterion] = self.optional_ratings.bare_scales if wants_votes else {}
        known, language = self._choice.known, self._choice.key_language
        try:
            return bare.get(name_key(name)) or find_criterion(name, known, language)
        except InputError as error:
            raise UnusableRow("no rubrics", str(error).rstrip(".")) from error

    @cached_property
    def _named_by_rows(self) -> dict[str, str]:
        """The criteria that the rows name, by `name_key`. It is empty if none were chosen."""
        rows = self._records if self._choice.chosen else ()
        names = {fields.get("criteria_name") for _, _, fields in rows if _names_one(fields)}
        return {name_key(str(name)): str(name) for name in names}


def _names_one(fields: Row) -> bool:
    name = fields.get("criteria_name")
    return not is_blank(name) and not isinstance(name, list | dict)
