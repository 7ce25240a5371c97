"""A few made-up cases, whose probabilities show whether a backend runs the judge it should."""

import math
from collections.abc import Sequence

from judgeforge.backends.protocol import Backend
from judgeforge.backends.reading import level_masses
from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import JudgeforgeError
from judgeforge.core.rating import Case
from judgeforge.core.record import Probe
from judgeforge.core.renderer import Renderer
from judgeforge.core.verdict import Verdict

TOLERANCE = 0.25
"""The most by which the probes' log-probabilities may differ on average. It allows for bfloat16."""

_CORRECT = Criterion("Correctness", {0: "Wrong.", 1: "Partly right.", 2: "Right."})
_POLITE = Criterion("Вежливость", {0: "Грубо.", 1: "Вежливо."})
_CASES = (
    Case("What is two plus two?", "Four.", _CORRECT),
    Case("Name a yellow fruit.", "A bicycle is made of cheese.", _CORRECT),
    Case("Попроси соседа вернуть книгу.", "Верните, пожалуйста, книгу. Спасибо!", _POLITE),
    Case("Поздравь коллегу.", "Отстань.", _POLITE),
)


def take_probes(backend: Backend, renderer: Renderer) -> tuple[Probe, ...]:
    return tuple(
        Probe(
            instruction=case.instruction,
            answer=case.answer,
            criterion=case.criterion.name,
            rubric=case.criterion.rubric,
            probabilities=masses,
        )
        for case, masses in zip(_CASES, _masses(backend, renderer, _CASES), strict=True)
    )


def probe_distance(backend: Backend, renderer: Renderer) -> float:
    """The mean absolute difference of log-probabilities from those in the judge's record."""
    probes = renderer.record.probes
    cases = [Case(p.instruction, p.answer, Criterion(p.criterion, p.rubric)) for p in probes]
    differences = [
        abs(math.log(masses[level] / recorded))
        for probe, masses in zip(probes, _masses(backend, renderer, cases), strict=True)
        for level, recorded in probe.probabilities.items()
        if masses[level] > 0 and recorded > 0  # 0 is a level too unlikely for a server to list
    ]
    return sum(differences) / len(differences) if differences else math.inf


def _masses(backend: Backend, renderer: Renderer, cases: Sequence[Case]) -> list[dict[int, float]]:
    results = []
    for result in level_masses(backend, renderer, cases, lambda count: None):
        if isinstance(result, Verdict):
            raise JudgeforgeError(f"the probes could not be run: {result.error}")
        results.append(result)
    return results
