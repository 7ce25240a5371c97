"""Which criteria a row is on, given what it says itself and what the user chose."""

from collections.abc import Iterable, Sequence

from judgeforge.core.builtin import find_criterion
from judgeforge.core.criterion import (
    Criterion,
    criterion_named,
    is_criterion_file,
    load_criteria,
    normalise,
)
from judgeforge.core.errors import InputError, nearest
from judgeforge.data_prep.fields import Row, UnusableRow, is_blank, own_criterion, text_of

NOT_CHOSEN = "not on a chosen criterion"


class Choice:
    """`given` are the values of `--criterion`, and `known` the judge's own criteria."""

    def __init__(self, given: Iterable[str], known: Sequence[Criterion]) -> None:
        self.known = known
        self.from_files: list[Criterion] = []
        self.names: dict[str, str] = {}
        """Those given by name alone, as they were typed, by their normal form."""
        for item in given:
            if is_criterion_file(item):
                self.from_files += load_criteria(item)
            else:
                self.names[normalise(item)] = item
        self.chosen = {normalise(c.name): c.name for c in self.from_files} | self.names

    def named_by(self, fields: Row) -> Criterion | None:
        """A file's rubric wins over the row's, and that over the judge's or a built-in one."""
        name = text_of(fields, "criteria_name")
        if not name.strip():
            return None
        if self.chosen and normalise(name) not in self.chosen:
            raise UnusableRow(NOT_CHOSEN)
        if any(normalise(c.name) == normalise(name) for c in self.from_files):
            return criterion_named(name, self.from_files)
        if not is_blank(fields.get("rubrics")):
            return own_criterion(fields, self.known)
        try:
            return find_criterion(name, self.known)
        except InputError as error:
            raise UnusableRow("no rubrics", str(error).rstrip(".")) from error

    def judges_own(self, fields: Row) -> list[Criterion]:
        """For a row that names no criterion, where none was chosen."""
        if not self.known or not is_blank(fields.get("rubrics")):
            raise UnusableRow("no criteria_name", "add that column, or use --criterion FILE.yaml")
        return list(self.known)

    def refuse_unmatched(self, source: str, named: dict[str, str], also_from_files: bool) -> None:
        """A criterion file may hold more than the rows use, but a name was typed to be matched."""
        wanted = self.names if self.chosen.keys() & named and not also_from_files else self.chosen
        for key, name in wanted.items():
            if named and key not in named:
                raise InputError(
                    f"{source}: no row is on the criterion {name!r}. "
                    + nearest(name, named.values())
                )
