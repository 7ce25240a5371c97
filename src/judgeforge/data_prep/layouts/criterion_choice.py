"""Which criteria a row is on, given what it says itself and what the user chose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from judgeforge.core.builtin import BUILTIN_PREFIX, builtin_criteria, builtin_for_judge, own_named
from judgeforge.core.criterion import Criterion, criterion_named, name_key
from judgeforge.core.criterion_files import is_criterion_file, load_criteria
from judgeforge.core.errors import InputError, nearest
from judgeforge.core.language import Language
from judgeforge.data_prep.fields import Row, UnusableRow, is_blank, own_criterion, text_of
from judgeforge.data_prep.layouts.checklists import ChecklistItem, checklist_of

NOT_CHOSEN = "not on a chosen criterion"
NO_CRITERION = "no criteria_name"


@dataclass(frozen=True, slots=True)
class NamedCriterion:
    """What a row is rated on.

    Attributes:
        name: The name that the file knows it by. Its column of votes has this name.
        criterion: Its rubric and scale, or None where only the name is known.
    """

    name: str
    criterion: Criterion | None


class CriterionChoice:
    """The criteria that a user chose, beside those that the judge knows.

    A name alone never brings a built-in rubric to a row's votes, since the raters may not have
    seen it. `builtin:NAME` asks for it.

    Args:
        given: The values of `--criterion`: names, `builtin:NAME`, and criterion files.
        known: The judge's own criteria.
        key_language: The language that a built-in criterion's key gives.
    """

    def __init__(
        self, given: Iterable[str], known: Sequence[Criterion], key_language: Language = "en"
    ) -> None:
        self.known, self.key_language = known, key_language
        self.criteria: list[NamedCriterion] = []
        """The criteria that the user chose."""
        self.names: dict[str, str] = {}
        """The names that were given without a rubric, as typed, by their `name_key`."""
        self._rubrics: list[NamedCriterion] = []
        self._from_rows: dict[tuple[str, ...], NamedCriterion] = {}
        for item in given:
            if is_criterion_file(item):
                self._rubrics += [NamedCriterion(c.name, c) for c in load_criteria(item, known)]
            elif name_key(item).startswith(BUILTIN_PREFIX):
                self._rubrics.append(self._builtin(item.partition(":")[2].strip()))
            else:
                self.names[name_key(item)] = item.strip()
        with_rubric = {name_key(named.name): named.name for named in self._rubrics}
        self.criteria = [*dict.fromkeys(self._rubrics)] + [
            NamedCriterion(name, self._judges(name))
            for key, name in self.names.items()
            if key not in with_rubric
        ]
        self.chosen = with_rubric | self.names
        """The name of each chosen criterion, by its normal form."""

    @property
    def column_names(self) -> list[str]:
        """The names that a column of votes can have."""
        return [*self.chosen.values(), *(criterion.name for criterion in self.known)]

    def named_by(self, fields: Row) -> NamedCriterion | None:
        """The criterion that a row names, or None if it names none.

        A criterion file's rubric wins over the row's, and the row's over the judge's.

        Args:
            fields: The row, under judgeforge's column names.
        """
        name = text_of(fields, "criteria_name")
        if not name.strip():
            return None
        columns = ("rubrics", "levels", "higher_is_better", "sensitive_to")
        key = (name, *(str(fields.get(column)) for column in columns))
        if key not in self._from_rows:
            if len(self._from_rows) >= 4096:  # every row can have a rubric of its own
                self._from_rows.clear()
            self._from_rows[key] = NamedCriterion(name, self._criterion_of(name, fields))
        return self._from_rows[key]

    def checklist(self, fields: Row) -> list[ChecklistItem]:
        """The items to ask about, for a row that has a checklist and no other criterion. Else `[]`.

        Args:
            fields: The row, under judgeforge's column names.
        """
        has_other = self.criteria or not is_blank(fields.get("criteria_name"))
        return [] if has_other else checklist_of(fields)

    def for_unnamed(self, fields: Row) -> list[NamedCriterion]:
        """The criteria of a row that names none: those chosen, or else the judge's own.

        Args:
            fields: The row, under judgeforge's column names.
        """
        if self.criteria:
            return self.criteria
        if not self.known or not is_blank(fields.get("rubrics")):
            hint = "add that column, or use --criterion with the votes' column or a YAML file"
            raise UnusableRow(NO_CRITERION, hint)
        return [NamedCriterion(criterion.name, criterion) for criterion in self.known]

    def refuse_unmatched(self, source: str, named: dict[str, str], also_from_files: bool) -> None:
        """Stop if a chosen criterion is none of those that the rows name.

        Args:
            source: The file's name, for the message.
            named: The names in the rows, by their normal form.
            also_from_files: Whether a criterion file may not hold more than the rows use.
        """
        wanted = self.names if self.chosen.keys() & named and not also_from_files else self.chosen
        for key, name in wanted.items():
            if named and key not in named:
                raise InputError(
                    f"{source}: no row is on the criterion {name!r}. "
                    + nearest(name, named.values())
                )

    def _criterion_of(self, name: str, fields: Row) -> Criterion | None:
        key = name_key(name)
        if self.chosen and key not in self.chosen:
            raise UnusableRow(NOT_CHOSEN)
        given = [
            one.criterion for one in self._rubrics if one.criterion and name_key(one.name) == key
        ]
        if given:
            return criterion_named(given[0].name, given)
        if not is_blank(fields.get("rubrics")):
            return own_criterion(fields, self.known)
        try:
            return self._judges(name)
        except InputError as error:
            raise UnusableRow("no rubrics", str(error).rstrip(".")) from error

    def _judges(self, name: str) -> Criterion | None:
        """The judge's own criterion of this name or built-in key, or None."""
        return own_named(name, self.known, builtin_for_judge(name, self.known, self.key_language))

    def _builtin(self, name: str) -> NamedCriterion:
        if (criterion := builtin_for_judge(name, self.known, self.key_language)) is None:
            raise InputError(
                f"No built-in criterion is named {name!r}. {nearest(name, builtin_criteria('en'))}"
            )
        return NamedCriterion(name, criterion)
