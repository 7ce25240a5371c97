"""What an answer is judged on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from judgeforge.core.errors import InputError, describe, nearest
from judgeforge.core.files import read_yaml, write_yaml
from judgeforge.core.language import language_of
from judgeforge.core.rubric import EXAMPLES_HEADINGS, parse_levels, refuse_long_rubric
from judgeforge.core.verdict import Verdict

CHANGES = ("length", "format", "confidence", "sycophancy", "grader_text", "master_key", "mismatch")
"""The kinds of change to an answer that a criterion can be `sensitive_to`."""
_EXAMPLE_LABELS = {
    "en": ("Task", "Answer", "Reason", "Score"),
    "ru": ("Задание", "Ответ", "Причина", "Оценка"),
}

# POLLUX has no column for a criterion's direction. On its two critical criteria, 1 is bad.
_LOWER_IS_BETTER = (
    "есть ли критичное нарушение формата",
    "ответа нет, но есть заглушка цензора",
)


def normalise(text: str) -> str:
    """The form in which names and instructions are compared: no case, single spaces."""
    return " ".join(text.casefold().split())


@dataclass(frozen=True, init=False)
class Criterion:
    """A name and a rubric. One name with two rubrics makes two criteria.

    The rubric is text (`"0: Bad.\\n\\n1: Good."`), which reaches the prompt unchanged, or a
    mapping from level to description. `examples` are dicts of `answer`, `score` and optionally
    `instruction` and `reason`, and become the end of the rubric. `sensitive_to` names the changes
    that this criterion should notice, which `audit` and hardening then leave out.
    """

    name: str
    rubric: str
    higher_is_better: bool
    levels: tuple[int, ...] = field(compare=False)
    sensitive_to: tuple[str, ...] = field(compare=False)

    def __init__(
        self,
        name: str,
        rubric: str | Mapping[int, str],
        higher_is_better: bool | None = None,
        sensitive_to: Iterable[str] = (),
        examples: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        if not name.strip():
            raise InputError("a criterion needs a name")
        if isinstance(rubric, str):
            levels = parse_levels(rubric)
        else:
            described = _described_levels(rubric)
            levels = tuple(described)
            rubric = "\n\n".join(f"{level}: {text}" for level, text in described.items())
        if examples:
            rubric += _examples_text(examples, rubric, levels)
        refuse_long_rubric(rubric)
        sensitive_to = (sensitive_to,) if isinstance(sensitive_to, str) else tuple(sensitive_to)
        for kind in sensitive_to:
            if kind not in CHANGES:
                raise InputError(f"sensitive_to: {kind!r} is none of {', '.join(CHANGES)}")
        if higher_is_better is None:
            higher_is_better = not normalise(name).startswith(_LOWER_IS_BETTER)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "rubric", rubric)
        object.__setattr__(self, "higher_is_better", higher_is_better)
        object.__setattr__(self, "levels", levels)
        object.__setattr__(self, "sensitive_to", sensitive_to)

    @property
    def ranked(self) -> tuple[int, ...]:
        """The levels from the worst to the best."""
        return self.levels if self.higher_is_better else self.levels[::-1]

    def goodness(self, score: float) -> float:
        """A score on 0 to 1, where 1 is the best level whichever way the scale runs."""
        share = (score - self.levels[0]) / (self.levels[-1] - self.levels[0])
        return share if self.higher_is_better else 1 - share

    def goodness_of(self, verdict: Verdict) -> float | None:
        """The same for a verdict's finest reading, or None if the judge failed."""
        return None if verdict.value is None else self.goodness(verdict.value)


def _described_levels(rubric: Mapping[int, str]) -> dict[int, str]:
    try:
        described = dict(sorted((int(str(level)), text) for level, text in rubric.items()))
    except ValueError:
        raise InputError(f"a rubric's levels must be integers, not {list(rubric)}") from None
    if len(described) < 2:
        raise InputError("the rubric needs at least two levels")
    return described


class _Example(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    instruction: str | None = None
    answer: str
    reason: str | None = None
    score: int


def _examples_text(examples: Sequence[Any], rubric: str, levels: Sequence[int]) -> str:
    language, blocks = language_of(rubric), []
    for number, given in enumerate(examples, 1):
        try:
            example = _Example.model_validate(given)
        except ValidationError as error:
            raise InputError(f"example {number}: {describe(error)}") from error
        if example.score not in levels:
            raise InputError(f"example {number}: {example.score} is not a level of the rubric")
        lines = zip(_EXAMPLE_LABELS[language], dict(example).values(), strict=True)
        blocks.append("\n".join(f"{label}: {text}" for label, text in lines if text is not None))
    return EXAMPLES_HEADINGS[language] + "\n" + "\n\n".join(blocks)


def criterion_named(name: str, known: Iterable[Criterion]) -> Criterion:
    """The one known criterion of this name, whatever its case and spacing."""
    known = list(known)
    matches = {item for item in known if normalise(item.name) == normalise(name)}
    if not matches:
        raise InputError(
            f"No rubric is known for the criterion {name!r}. "
            + nearest(name, (item.name for item in known))
        )
    if len(matches) > 1:
        raise InputError(f"{name!r} has {len(matches)} rubrics; give the one that you mean.")
    return matches.pop()


def labels(criteria: Iterable[Criterion]) -> dict[Criterion, str]:
    """A distinct label for each criterion: its name, with its scale where names collide."""
    by_name: dict[str, list[Criterion]] = {}
    for criterion in dict.fromkeys(criteria):
        by_name.setdefault(criterion.name, []).append(criterion)
    return {
        criterion: name
        if len(namesakes) == 1
        else f"{name} #{number} ({criterion.levels[0]}–{criterion.levels[-1]})"
        for name, namesakes in by_name.items()
        for number, criterion in enumerate(namesakes, 1)
    }


class CriterionSpec(BaseModel):
    """A criterion as a file or a request writes it."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str
    rubric: dict[int, str | bool] | str
    higher_is_better: bool | None = None
    sensitive_to: list[str] | str = []
    examples: list[dict[str, Any]] = []

    def criterion(self) -> Criterion:
        rubric = _as_typed(self.rubric)
        return Criterion(self.name, rubric, self.higher_is_better, self.sensitive_to, self.examples)


def is_criterion_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def load_criteria(path: str | Path) -> list[Criterion]:
    """Read a YAML file that holds one criterion or a list of them."""
    content = read_yaml(Path(path))
    criteria = []
    for number, item in enumerate(content if isinstance(content, list) else [content], 1):
        try:
            criteria.append(CriterionSpec.model_validate(item).criterion())
        except ValidationError as error:
            raise InputError(f"{path}, criterion {number}: {describe(error)}") from error
        except InputError as error:
            raise InputError(f"{path}, criterion {number}: {error}") from error
    if not criteria:
        raise InputError(f"{path}: holds no criterion.")
    return criteria


def write_criteria(path: Path, criteria: Iterable[Criterion]) -> None:
    if path.exists():
        raise InputError(f"{path} exists. Choose another --out.")
    write_yaml(path, list(map(as_entry, criteria)))


def as_entry(criterion: Criterion) -> dict[str, Any]:
    """As a criterion file has it."""
    return {name: value for name, value in vars(criterion).items() if name != "levels"}


def _as_typed(rubric: dict[int, str | bool] | str) -> dict[int, str] | str:
    """Undo YAML's reading of the descriptions `Yes` and `No` as booleans."""
    if isinstance(rubric, str):
        return rubric
    return {
        level: text if isinstance(text, str) else "Yes" if text else "No"
        for level, text in rubric.items()
    }
