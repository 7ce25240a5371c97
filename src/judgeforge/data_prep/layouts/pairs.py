"""Rows that compare answers in, `Preference`s out.

1. The row's answers and its raters' opinions are found (`pair_columns`).
2. Each opinion is read as an order of the answers (`winners`).
3. Every two answers that an opinion orders make a pair, so a ranking of four gives six.
4. Rows that differ only in their rater are merged.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

from judgeforge.core.builtin import builtin_criteria, builtin_for_judge, own_named
from judgeforge.core.choice import Choice
from judgeforge.core.config import ReadConfig
from judgeforge.core.criterion import Criterion, name_key
from judgeforge.core.language import Language, language_of
from judgeforge.core.preference import Preference
from judgeforge.data_prep.fields import Entry, Row, UnusableRow, is_blank, text_of
from judgeforge.data_prep.formats.source import Record, Source
from judgeforge.data_prep.layouts.criterion_choice import CriterionChoice, NamedCriterion
from judgeforge.data_prep.layouts.pair_columns import Lineup, PairFinder
from judgeforge.data_prep.layouts.rated import LeftOut, Paired
from judgeforge.data_prep.layouts.shared_prompt import shortest_guesses
from judgeforge.data_prep.layouts.winners import Opinion, OpinionReader, RawOpinion

NO_WINNER = "no winner"
_SAMPLED_ROWS = 20
_LEVELS = {0: "The worst.", 1: "Poor.", 2: "Middling.", 3: "Good.", 4: "The best."}

_Said = list[tuple[Opinion, RawOpinion | None]]


@dataclass(frozen=True)
class PairReader:
    """Reads the pairs and rankings of one file.

    Args:
        source: The file's rows.
        config: The user's options for reading.
        choice: The criteria that were chosen, and the judge's.
        finder: Where the rows keep their answers and opinions.
    """

    source: Source
    config: ReadConfig
    choice: CriterionChoice
    finder: PairFinder
    _names_read: set[str] = field(default_factory=set, init=False)

    def pairs(
        self,
        records: Sequence[Record],
        voted: Collection[Criterion],
        left_out: LeftOut,
        winners_expected: bool,
    ) -> list[Paired]:
        """Every pair that people gave an opinion of.

        Args:
            records: The rows that compare answers.
            voted: The criteria of the file's ratings. A pair that has only a name joins those.
            left_out: Counts the rows and the single opinions that cannot be used.
            winners_expected: Whether a row with no opinion counts as left out.
        """
        reader, found = OpinionReader(self.config.winners, self.config.missing), list[Paired]()
        by_name = {name_key(criterion.name): criterion for criterion in voted}
        guessed: list[Row] = []
        for record in records:
            try:
                lineup = self.lineup(record)
                if lineup.prompt_is_guessed:
                    guessed.append(lineup.record.fields)
                for named, raw in self._ballots(lineup):
                    self._names_read.add(name_key(named.name))
                    if not (raw or lineup.chosen):
                        raise UnusableRow(NO_WINNER)
                    is_open = not named.criterion or named is self.default
                    criterion = by_name.get(name_key(named.name)) if is_open else None
                    said = _read(lineup, raw, reader, left_out)
                    found += _pairs(lineup, criterion or self.criterion(named), said, left_out)
            except UnusableRow as error:
                if winners_expected or error.reason != NO_WINNER:
                    left_out.add(record.number, error)
        reader.check(self.source.name)
        _keep_together(guessed)
        return _merge_raters(found)

    def lineup(self, record: Record) -> Lineup:
        """The answers of a row that compares some. A fault in them is an `UnusableRow`.

        Args:
            record: The row.
        """
        return self.finder.lineup(record, self.source.is_sheet, self._repeats_prompt)

    def has_read(self, named: NamedCriterion) -> bool:
        """Whether `pairs` has met a row that is on a criterion.

        Args:
            named: A criterion that the user chose.
        """
        return name_key(named.name) in self._names_read

    def criterion(self, named: NamedCriterion) -> Criterion:
        """The criterion to judge pairs on. Their raters saw no levels, so any rubric may serve.

        Args:
            named: What the row or the user named.
        """
        known, language = self.choice.known, self._language
        builtin = named.criterion or builtin_for_judge(named.name, known, language)
        return builtin or Criterion(named.name, _LEVELS)

    @cached_property
    def default(self) -> NamedCriterion:
        """What pairs are on when nothing says: a judge's only criterion, or overall impression."""
        known = self.choice.known
        overall = builtin_for_judge("overall", known, self._language)
        own = known[0] if len(known) == 1 else own_named("overall", known, overall)
        criterion = own or overall or builtin_criteria("en")["overall"]
        return NamedCriterion(criterion.name, criterion)

    @cached_property
    def _repeats_prompt(self) -> bool:
        """Whether the answers begin with their prompt as a rule, and not as "Hi there" does."""
        repeats = []
        for record in islice(filter(self.finder.compares, self.source), _SAMPLED_ROWS):
            with suppress(UnusableRow):
                cut, whole = (
                    self.finder.lineup(record, self.source.is_sheet, way) for way in (True, False)
                )
                repeats.append(cut.candidates != whole.candidates)
        return 2 * sum(repeats) > len(repeats)

    @cached_property
    def _language(self) -> Language:
        """The judge's language. Where no judge has criteria yet, that of the rows."""
        if self.choice.known or self.choice.key_language != "en":
            return self.choice.key_language
        rows = islice(self.source, _SAMPLED_ROWS)
        texts = (text for record in rows for cell in record.row.values() for text in _texts(cell))
        return language_of(" ".join(text[:100] for text in texts))

    def _ballots(self, lineup: Lineup) -> list[tuple[NamedCriterion, list[RawOpinion]]]:
        """The row's opinions on each criterion. `chosen` and `rejected` need none."""
        (_, row, fields), choice = lineup.record, self.choice
        named = choice.named_by(fields)
        wanted = choice.criteria or [NamedCriterion(c.name, c) for c in choice.known]
        if not lineup.chosen and not self.finder.has_given_opinions:
            own = [
                (one, raw)
                for one in ([named] if named else wanted)
                if (raw := self.finder.own_opinions(row, one.name, choice.column_names))
            ]
            if own:
                return own
        named = named or (choice.criteria[0] if len(choice.criteria) == 1 else self.default)
        return [(named, [] if lineup.chosen else self.finder.opinions(row))]


def _read(
    lineup: Lineup, raw: Sequence[RawOpinion], reader: OpinionReader, left_out: LeftOut
) -> _Said:
    number, count = lineup.record.number, len(lineup.candidates)
    if lineup.chosen:
        return [(Opinion({place: place >= lineup.chosen for place in range(count)}, None), None)]
    said, errors = _Said(), []
    for one in raw:
        try:
            said.append((reader.read(one, lineup.candidates, number), one))
        except UnusableRow as error:
            left_out.add_vote(number, error)
            errors.append(error)
    if not said:
        raise errors[0]
    return said


def _pairs(lineup: Lineup, criterion: Criterion, said: _Said, left_out: LeftOut) -> list[Paired]:
    number, row, fields = lineup.record
    cases = [entry.case for entry in lineup.entries(criterion)]
    # A row's own `comment` and `rater` belong to its opinion, if it has only one.
    comment, rater = (text_of(fields, name) * (len(said) == 1) for name in ("comment", "rater"))
    found, is_empty = [], True
    for a, b in combinations(range(len(cases)), 2):
        choices = tuple(
            Choice(winner, (raw and raw.comment) or comment, (raw and raw.rater) or rater.strip())
            for opinion, raw in said
            if (winner := opinion.winner(a, b))
        )
        is_empty &= not choices
        if choices and cases[a] == cases[b]:
            left_out.add(number, UnusableRow("the two answers are the same"))
        elif choices:
            entry = Entry(number, row, fields, cases[a])
            found.append((entry, Preference(cases[a], cases[b], choices)))
    if is_empty:
        raise UnusableRow(NO_WINNER)
    return found


def _keep_together(guessed: Sequence[Row]) -> None:
    """Make one conversation of the rows whose guessed prompts may be the same prompt."""
    shortest = shortest_guesses(fields["instruction"] for fields in guessed)
    for fields in guessed:
        if is_blank(fields.get("conversation_id")):
            fields["conversation_id"] = shortest[fields["instruction"]]


def _merge_raters(paired: Sequence[Paired]) -> list[Paired]:
    """Make one pair of the rows that differ only in their rater, and in which answer is first.

    A rater's second choice between two answers starts another pair.
    """
    merged: list[Paired] = []
    places: dict[Any, int] = {}
    choices_made = Counter[Any]()
    for entry, pair in paired:
        place = len(merged)
        if len(pair.choices) == 1 and not is_blank(entry.fields.get("rater")):
            key = frozenset((pair.a, pair.b))
            choices_made[by := (key, name_key(pair.choices[0].rater))] += 1
            place = places.setdefault((key, choices_made[by]), place)
        if place == len(merged):
            merged.append((entry, pair))
        else:
            entry, earlier = merged[place]
            choices = pair.matchups[pair.a != earlier.a].choices
            merged[place] = entry, replace(earlier, choices=earlier.choices + choices)
    return merged


def _texts(cell: Any) -> Iterator[str]:
    if isinstance(cell, str):
        yield cell
    elif isinstance(cell, list | dict):
        for item in cell.values() if isinstance(cell, dict) else cell:
            yield from _texts(item)
