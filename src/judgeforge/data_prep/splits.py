"""Which split each rating goes to. The result depends on the seed, never on the row order."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from judgeforge.core.config import PrepareConfig
from judgeforge.core.criterion import normalise
from judgeforge.core.errors import InputError, nearest
from judgeforge.data_prep.fields import Entry, is_blank

SPLITS = ("train", "validation", "test", "ood")
TRAINED_GROUP = "held out, but its instruction or group is trained on"
HELD_OUT_INSTRUCTION = "its instruction is also in a held-out task type"


def assign_splits(entries: Sequence[Entry], config: PrepareConfig, source: str) -> list[str]:
    """For each entry, one of `SPLITS`, or the reason for which it is left out."""
    key = cache(normalise)
    tasks = _held_out(config.holdout_tasks, {e.task_type for e in entries}, "task type")
    criteria = _held_out(
        config.holdout_criteria, {e.case.criterion.name for e in entries}, "criterion"
    )
    ood_instructions = {key(e.case.instruction) for e in entries if key(e.task_type) in tasks}

    def group(entry: Entry) -> str:
        if config.group_by is None:
            return key(entry.case.instruction)
        value = entry.fields.get(config.group_by)
        if config.group_by not in entry.fields or is_blank(value):
            raise InputError(
                f"{source}, row {entry.number}: no value in the column {config.group_by!r} to "
                f"group by. {nearest(config.group_by, entry.fields)}"
            )
        return key(str(value))

    in_domain = [
        entry
        for entry in entries
        if key(entry.case.instruction) not in ood_instructions
        and key(entry.case.criterion.name) not in criteria
    ]
    if not in_domain:
        raise InputError(f"{source}: the hold-outs leave nothing to train on.")
    split_of = split_groups(map(group, in_domain), config)
    trained = {key(e.case.instruction) for e in in_domain if split_of[group(e)] == "train"}

    def place(entry: Entry) -> str:
        instruction = key(entry.case.instruction)
        if key(entry.task_type) in tasks or key(entry.case.criterion.name) in criteria:
            seen = instruction in trained or split_of.get(group(entry)) == "train"
            return TRAINED_GROUP if seen else "ood"
        return HELD_OUT_INSTRUCTION if instruction in ood_instructions else split_of[group(entry)]

    return [place(entry) for entry in entries]


def split_groups(groups: Iterable[str], config: PrepareConfig) -> dict[str, str]:
    """Deal groups out in the order of their seeded hashes.

    Of very few groups, train gets the first, test the second and validation the third.
    """
    ordered = sorted(
        set(groups), key=lambda group: hashlib.sha256(f"{config.seed}:{group}".encode()).digest()
    )
    names: list[str] = []
    for name, share in (("test", config.test_share), ("validation", config.validation_share)):
        wanted = max(1, round(share * len(ordered))) if share else 0
        names += [name] * min(wanted, len(ordered) - len(names) - 1)
    return dict(zip(ordered, names + ["train"] * (len(ordered) - len(names)), strict=True))


def _held_out(names: Iterable[str], present: Collection[str], kind: str) -> set[str]:
    known = {normalise(name) for name in present if name}
    for name in names:
        if normalise(name) not in known:
            raise InputError(
                f"No row has the {kind} {name!r} to hold out. "
                + nearest(name, filter(None, present))
            )
    return {normalise(name) for name in names}
