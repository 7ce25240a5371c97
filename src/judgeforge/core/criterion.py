"""What an answer is judged on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from judgeforge.core.errors import InputError, describe, nearest
from judgeforge.core.files import read_yaml
from judgeforge.core.rubric import parse_levels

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
    mapping from level to description.
    """

    name: str
    rubric: str
    higher_is_better: bool
    levels: tuple[int, ...] = field(compare=False)

    def __init__(
        self, name: str, rubric: str | Mapping[int, str], higher_is_better: bool | None = None
    ) -> None:
        if not name.strip():
            raise InputError("a criterion needs a name")
        if isinstance(rubric, str):
            levels = parse_levels(rubric)
        else:
            described = _described_levels(rubric)
            levels = tuple(described)
            rubric = "\n\n".join(f"{level}: {text}" for level, text in described.items())
        if higher_is_better is None:
            higher_is_better = not normalise(name).startswith(_LOWER_IS_BETTER)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "rubric", rubric)
        object.__setattr__(self, "higher_is_better", higher_is_better)
        object.__setattr__(self, "levels", levels)

    def goodness(self, score: float) -> float:
        """A score on 0 to 1, where 1 is the best level whichever way the scale runs."""
        share = (score - self.levels[0]) / (self.levels[-1] - self.levels[0])
        return share if self.higher_is_better else 1 - share


def _described_levels(rubric: Mapping[int, str]) -> dict[int, str]:
    try:
        described = dict(sorted((int(str(level)), text) for level, text in rubric.items()))
    except ValueError:
        raise InputError(f"a rubric's levels must be integers, not {list(rubric)}") from None
    if len(described) < 2:
        raise InputError("the rubric needs at least two levels")
    return described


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


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str
    rubric: dict[int, str | bool] | str
    higher_is_better: bool | None = None


def is_criterion_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def load_criteria(path: str | Path) -> list[Criterion]:
    """Read a YAML file that holds one criterion or a list of them."""
    content = read_yaml(Path(path))
    criteria = []
    for number, item in enumerate(content if isinstance(content, list) else [content], 1):
        try:
            entry = _Entry.model_validate(item)
            criteria.append(Criterion(entry.name, _as_typed(entry.rubric), entry.higher_is_better))
        except ValidationError as error:
            raise InputError(f"{path}, criterion {number}: {describe(error)}") from error
        except InputError as error:
            raise InputError(f"{path}, criterion {number}: {error}") from error
    if not criteria:
        raise InputError(f"{path}: holds no criterion.")
    return criteria


def _as_typed(rubric: dict[int, str | bool] | str) -> dict[int, str] | str:
    """Undo YAML's reading of the descriptions `Yes` and `No` as booleans."""
    if isinstance(rubric, str):
        return rubric
    return {
        level: text if isinstance(text, str) else "Yes" if text else "No"
        for level, text in rubric.items()
    }
