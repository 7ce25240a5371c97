"""A file's rows under the names that a command knows its columns by."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from judgeforge.core.config import ReadConfig
from judgeforge.core.errors import InputError, nearest
from judgeforge.data_prep.exports import may_be_export, unpacked
from judgeforge.data_prep.fields import Row, header_key
from judgeforge.data_prep.readers import read_rows


class Record(NamedTuple):
    number: int
    row: Row
    """Its own columns."""
    fields: Row
    """The same, with those of other names also under the fields' names."""


class Source:
    """Can be read more than once, so a file is checked before a model loads and never held whole.

    `fields` maps each field to its other usual names.
    """

    def __init__(
        self,
        name: str | Path,
        config: ReadConfig,
        fields: Mapping[str, Sequence[str]],
        required: Iterable[str],
    ) -> None:
        for field in config.columns:
            if field not in fields:
                raise InputError(f"--column: {field!r} is not a field. {nearest(field, fields)}")
        self.name, self._config, self._required = str(name), config, {*required, *config.columns}
        self._candidates = {
            field: [config.columns[field]] if field in config.columns else [field, *others]
            for field, others in fields.items()
        }
        names = [name for names in self._candidates.values() for name in names]
        self._spellings = {header_key(name): name for name in names}

    def __iter__(self) -> Iterator[Record]:
        first, plan = True, lru_cache(maxsize=256)(self._plan)
        rows = read_rows(self.name, self._config, self._spellings)
        for number, row in islice(rows, self._config.limit):
            is_export, respelt, taken = plan(tuple(row))
            if is_export:
                row = self._unpacked(number, row)
                _, respelt, taken = plan(tuple(row))
            if respelt:
                row = {respelt.get(name, name): value for name, value in row.items()}
            fields = row | {field: row.get(name) for field, name in taken.items()} if taken else row
            if first:
                self._require_columns(number, row)
                first = False
            yield Record(number, row, fields)
        if first:
            raise InputError(f"{self.name} has no rows.")

    def _plan(self, names: tuple[str, ...]) -> tuple[bool, dict[str, str], dict[str, str]]:
        """(whether it may be an export, headers to respell, fields to take from other columns)."""
        spelt = {name: self._spellings.get(header_key(name), name) for name in names}
        respelt = {name: right for name, right in spelt.items() if right not in names}
        present, taken = {*names, *respelt.values()}, {}
        for field, candidates in self._candidates.items():
            found = (n if n in names else self._spellings[header_key(n)] for n in candidates)
            taken[field] = next((name for name in found if name in present), candidates[0])
        return may_be_export(names), respelt, {f: name for f, name in taken.items() if f != name}

    def _unpacked(self, number: int, row: Row) -> Row:
        try:
            return unpacked(row)
        except (LookupError, TypeError, AttributeError) as error:
            cause = f"not a whole Label Studio or Argilla record ({error!r})"
            raise InputError(f"{self.name}, row {number}: {cause}.") from error

    def _require_columns(self, number: int, row: Row) -> None:
        present = set(map(header_key, row))
        for field in sorted(self._required):
            if not present & set(map(header_key, self._candidates[field])):
                raise InputError(
                    f"{self.name}, row {number}: no column {self._candidates[field][0]!r} among "
                    f"{list(row)}. Name the one to use with --column {field}=NAME."
                )
