"""The criteria that ship with judgeforge, and finding a criterion by what a user typed."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from judgeforge.core.criterion import (
    Criterion,
    criterion_named,
    is_criterion_file,
    load_criteria,
    normalise,
)
from judgeforge.core.errors import InputError
from judgeforge.core.files import read_yaml
from judgeforge.core.language import Language
from judgeforge.core.record import JudgeRecord

_BUILTIN = Path(__file__).with_name("builtin.yaml")


def builtin_criteria(language: Language) -> dict[str, Criterion]:
    return shipped_criteria(_BUILTIN, language)


@cache
def shipped_criteria(path: Path, language: Language) -> dict[str, Criterion]:
    """By their short keys, from a file that has each one's name and levels in both languages."""
    return {
        key: Criterion(name, dict(enumerate(levels)), sensitive_to=entry.get("sensitive_to", ()))
        for key, entry in read_yaml(path).items()
        for name, *levels in [entry[language]]
    }


def builtin_named(name: str) -> Criterion | None:
    """A key or an English name gives the English criterion, and a Russian name the Russian."""
    return _builtin_by_name().get(normalise(name))


@cache
def _builtin_by_name() -> dict[str, Criterion]:
    both = [*builtin_criteria("en").values(), *builtin_criteria("ru").values()]
    by_name = {normalise(criterion.name): criterion for criterion in both}
    return by_name | builtin_criteria("en")


def find_criterion(name: str, own: Sequence[Criterion]) -> Criterion:
    """A judge's own criteria win over built-in ones of the same name."""
    names, builtin = {normalise(criterion.name) for criterion in own}, builtin_named(name)
    if builtin is None or normalise(name) in names:
        return criterion_named(name, own)
    return criterion_named(builtin.name, own) if normalise(builtin.name) in names else builtin


def find_criteria(
    given: Iterable[Criterion | str], record: JudgeRecord, defaults: Iterable[str] = ()
) -> list[Criterion]:
    """Criteria, names and files. Or else `defaults` in the judge's language, or its own."""
    own = [trained.criterion for trained in record.criteria]
    given = [given] if isinstance(given, str | Criterion) else given
    in_language = builtin_criteria(record.language)
    found = []
    for item in list(given) or [in_language[key].name for key in defaults] or own:
        if isinstance(item, Criterion):
            found.append(item)
        else:
            found += load_criteria(item) if is_criterion_file(item) else [find_criterion(item, own)]
    if not found:
        raise InputError("Name a criterion. `judgeforge criteria` lists the built-in ones.")
    return list(dict.fromkeys(found))
