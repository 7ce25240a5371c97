"""What a policy is paid for: weighted criteria and rules, gates, and a length penalty."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from judgeforge.core.builtin import find_criterion
from judgeforge.core.criterion import (
    Criterion,
    is_criterion_file,
    load_criteria,
    normalise,
)
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Case
from judgeforge.core.record import JudgeRecord
from judgeforge.core.verdict import Verdict
from judgeforge.data_prep.fields import is_blank, own_criterion, text_of
from judgeforge.rewards.recipes import REASONING, recipes
from judgeforge.rewards.samples import Sample

Rule = Callable[[Sample], float]
"""Gives 0 to 1."""
Term = Criterion | str | Rule
"""A string is one of the judge's criteria, a recipe, or a criterion file."""
Status = Literal["ok", "empty", "unclosed", "too_long", "gated", "unreadable", "error"]
POLICY_FAULTS: tuple[Status, ...] = ("empty", "unclosed", "too_long", "gated")


@dataclass(frozen=True)
class Gate:
    """A sample that gets less than `at_least` on this term, on 0 to 1, earns nothing."""

    term: Term
    at_least: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.at_least <= 1:
            raise InputError("A gate's `at_least` is on 0 to 1, where 1 is the best level.")


@dataclass(frozen=True)
class Part:
    term: Criterion | Rule
    weight: float = 0.0
    at_least: float | None = None
    on_thinking: bool = False

    @property
    def name(self) -> str:
        term = self.term
        return term.name if isinstance(term, Criterion) else getattr(term, "__name__", "rule")

    def case(self, sample: Sample) -> Case | None:
        text = sample.thinking if self.on_thinking else sample.answer
        if not isinstance(self.term, Criterion) or not text:
            return None
        reference = "" if self.on_thinking else text_of(sample.columns, "reference_answer")
        return Case(sample.instruction, text, self.term, reference)


@dataclass(frozen=True)
class Outcome:
    """`value` is None where the judge failed."""

    value: float | None
    status: Status
    parts: dict[str, float] = field(default_factory=dict)
    cause: str | None = None
    at_most: float = 1.0
    """The most that a stand-in for the value may be."""


class Objective:
    def __init__(
        self,
        record: JudgeRecord,
        terms: Term | Iterable[Term] | Mapping[Term, float] | None,
        gates: Iterable[Gate | Term],
        length_limits: tuple[int, int] | None,
    ) -> None:
        self._known = [trained.criterion for trained in record.criteria]
        self._recipes, self._limits = recipes(record.template), length_limits
        if length_limits and not 0 <= length_limits[0] < length_limits[1]:
            raise InputError("length_limits is (where the penalty starts, where nothing is left).")
        terms, gates = _listed(terms), _listed(gates)
        weights = terms if isinstance(terms, Mapping) else dict.fromkeys(terms, 1.0)
        if not all(0 < weight < math.inf for weight in weights.values()):
            raise InputError("Weights are positive. Give a fault `higher_is_better=False`.")
        self._terms = [part for term, w in weights.items() for part in self._parts(term, weight=w)]
        self._gates = [
            part
            for gate in (gate if isinstance(gate, Gate) else Gate(gate) for gate in gates)
            for part in self._parts(gate.term, at_least=gate.at_least)
        ]

    def parts(self, sample: Sample) -> list[Part]:
        """Where no criterion was given, a row's own count, or else the judge's."""
        terms = self._terms
        if not any(isinstance(part.term, Criterion) for part in terms):
            terms = terms + [Part(c, 1.0) for c in self._of_row(sample.columns) or self._known]
        if not terms:
            raise InputError("This judge has no criteria of its own. Name some, such as 'overall'.")
        return terms + self._gates

    @property
    def names(self) -> list[str]:
        """Of the parts that a sample has if its row names no criteria."""
        return _names(self.parts(Sample("", ""))) if self._terms or self._known else []

    def cases(self, sample: Sample) -> list[Case]:
        asked = [part.case(sample) for part in self.parts(sample)]
        return [case for case in asked if case and sample.answer and not sample.unclosed]

    def outcome(self, sample: Sample, verdicts: Mapping[Case, Verdict]) -> Outcome:
        if sample.fault:
            return Outcome(None, "error", cause=sample.fault)
        if sample.unclosed or not sample.answer:
            return Outcome(0.0, "unclosed" if sample.unclosed else "empty")
        parts, scores, failures = self.parts(sample), [], []
        for part in parts:
            case = part.case(sample)
            if case is None:  # a rule, or reasoning that the policy left out
                scores.append(
                    (part, 0.0 if isinstance(part.term, Criterion) else _ruled(part, sample))
                )
            elif (value := verdicts[case].value) is None:
                failures.append((part, verdicts[case]))
            else:
                scores.append((part, case.criterion.goodness(value)))
        name_of = dict(zip(parts, _names(parts), strict=True))
        named = {name_of[part]: score for part, score in scores}
        if any(part.at_least is not None and score < part.at_least for part, score in scores):
            return Outcome(0.0, "gated", named)
        if any(verdict.status == "too_long" for _, verdict in failures):
            return Outcome(0.0, "too_long", named)
        if unread := [(part, verdict) for part, verdict in failures if verdict.status != "error"]:
            gate = any(part.at_least is not None for part, _ in unread)
            at_most = 0.0 if gate else self._kept(sample)
            return Outcome(None, "unreadable", named, unread[0][1].error, at_most)
        if failures:
            return Outcome(None, "error", named, failures[0][1].error, self._kept(sample))
        total = sum(part.weight * score for part, score in scores)
        return Outcome(
            total / sum(part.weight for part, _ in scores) * self._kept(sample), "ok", named
        )

    def criteria_named(self, name: str) -> list[Criterion]:
        """The judge's own criteria win over the recipes."""
        return load_criteria(name) if is_criterion_file(name) else [self._criterion_named(name)]

    def _criterion_named(self, name: str) -> Criterion:
        own = {normalise(criterion.name) for criterion in self._known}
        recipe = None if normalise(name) in own else self._recipes.get(normalise(name))
        if recipe and normalise(recipe.name) not in own:
            return recipe
        return find_criterion(recipe.name if recipe else name, self._known)

    def _parts(self, term: Term, **role: Any) -> list[Part]:
        if not isinstance(term, str):
            return [Part(term, **role)]
        criteria = self.criteria_named(term)
        thinking = normalise(term) == REASONING and normalise(criteria[0].name) != REASONING
        return [Part(criterion, on_thinking=thinking, **role) for criterion in criteria]

    def _of_row(self, columns: Mapping[str, Any]) -> list[Criterion]:
        listed = columns.get("criteria")
        if listed is None or isinstance(listed, str):
            listed = [listed or columns] if listed or columns.get("criteria_name") else []
        return [self._described(item) for item in listed]

    def _described(self, item: Any) -> Criterion:
        if isinstance(item, Mapping) and not is_blank(item.get("rubrics")):
            return own_criterion(item, self._known)
        name = item.get("criteria_name") if isinstance(item, Mapping) else item
        if not isinstance(name, str):
            raise InputError("A row's criterion is a name, or `criteria_name` with `rubrics`.")
        return self._criterion_named(name)

    def _kept(self, sample: Sample) -> float:
        """The share of the reward that the length penalty leaves."""
        if self._limits is None:
            return 1.0
        (start, end), length = self._limits, len(sample.answer) + len(sample.thinking or "")
        return min(1.0, max(0.0, (end - length) / (end - start)))


def _names(parts: Sequence[Part]) -> list[str]:
    names = [part.name for part in parts]
    return [f"{name} {n + 1}" if name in names[:n] else name for n, name in enumerate(names)]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, Criterion | str | Gate) or callable(given) else given or []


def _ruled(part: Part, sample: Sample) -> float:
    assert not isinstance(part.term, Criterion)
    value = part.term(sample)
    if value is None or not 0 <= value <= 1:
        raise InputError(f"The rule {part.name} gave {value!r}; a rule gives 0 to 1.")
    return float(value)


def flattened(outcomes: Sequence[Outcome]) -> dict[str, list[float]]:
    """Each part's scores."""
    scores: dict[str, list[float]] = {}
    for outcome in outcomes:
        for name, score in outcome.parts.items():
            scores.setdefault(name, []).append(score)
    return scores
