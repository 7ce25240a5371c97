"""Calls that an agent could have done without. What was expected of it is never waste."""

import json
from collections import Counter
from collections.abc import Sequence

from judgeforge.agents.calls import Call, matches

_TURNS_OF_A_LOOP, _LONGEST_LOOP = 3, 8


def redundant_calls(calls: Sequence[Call], expected: Sequence[Call] = ()) -> int:
    """Those that repeat an earlier call and get the same output, so that polling is not one."""
    steps = list(map(_step, calls))
    alike = dict(zip(steps, calls, strict=True))
    return sum(
        max(0, count - max(1, sum(matches(alike[step], wanted) for wanted in expected)))
        for step, count in Counter(steps).items()
        if count > 1
    )


def too_frequent_calls(calls: Sequence[Call], most: int, expected: Sequence[Call] = ()) -> int:
    """Those of each tool past its first `most`."""
    allowed, made = (Counter(call.name for call in side) for side in (expected, calls))
    return sum(max(0, count - max(most, allowed[name])) for name, count in made.items())


def has_loop(calls: Sequence[Call], expected: Sequence[Call] = ()) -> bool:
    """Whether the same calls, with the same outputs, come three times running."""
    steps = list(map(_step, calls))
    return redundant_calls(calls, expected) > 0 and any(
        steps[start : start + size] * _TURNS_OF_A_LOOP
        == steps[start : start + size * _TURNS_OF_A_LOOP]
        for size in range(1, _LONGEST_LOOP + 1)
        for start in range(len(steps) - size * _TURNS_OF_A_LOOP + 1)
    )


def _step(call: Call) -> tuple[str, str]:
    return call.key, json.dumps(call.output, sort_keys=True, default=str)
