"""Running the rows that are not finished, and measuring all of them."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from judgeforge.bench.config import BenchConfig
from judgeforge.bench.entrants import Contender
from judgeforge.bench.tables import write_tables
from judgeforge.core.criterion import normalise
from judgeforge.core.errors import InputError, JudgeforgeError, nearest
from judgeforge.core.files import write_json
from judgeforge.core.folders import locked
from judgeforge.core.rating import Case, Rating
from judgeforge.core.verdict import Verdict
from judgeforge.data_prep.table import Table
from judgeforge.evaluation.evaluate import overlap
from judgeforge.evaluation.intervals import Agreement

logger = logging.getLogger(__name__)


def bench(config: BenchConfig, only: Collection[str] = ()) -> dict[str, Any]:
    """Write the tables into `config.out`. With `only`, other rows show what they already have.

    A row that fails says why, and spares the others.
    """
    chosen, ratings = _chosen(config, only), _ratings(config)
    cases = [rating.case for rating in ratings]
    rows: list[dict[str, Any]] = []
    measured: dict[str, Agreement] = {}
    with locked(config.out):
        for entrant in config.judges:
            row: dict[str, Any] = {"name": entrant.name, "published": entrant.published}
            rows.append(row | {"not_run": None, "failed": False})
            try:
                contender = Contender(entrant, config.url, config.out / "verdicts")
                reason = _complete(contender, cases, entrant.name in chosen)
            except JudgeforgeError as error:
                logger.warning("%s was not run: %s", entrant.name, error)
                rows[-1] |= {"not_run": str(error), "failed": entrant.name in chosen}
                continue
            if reason:
                rows[-1]["not_run"] = reason
            else:
                measured[entrant.name], figures = _measure(contender, ratings)
                rows[-1] |= figures
        reference = config.reference if config.reference in measured else next(iter(measured), None)
        for row in rows:
            if reference and row["name"] in measured.keys() - {reference}:
                row["minus_reference"] = measured[row["name"]].minus(measured[reference])
        result = {"n": len(ratings), "reference": reference, "notes": config.notes, "rows": rows}
        write_json(config.out / "bench.json", result)
        write_tables(config.out, result)
    return result


def dry_run(config: BenchConfig, only: Collection[str] = ()) -> dict[str, Any]:
    """The requests and tokens that `bench` would spend. It asks no server and loads no model."""
    chosen, cases = _chosen(config, only), [rating.case for rating in _ratings(config)]
    contenders = (
        Contender(entrant, config.url, config.out / "verdicts")
        for entrant in config.judges
        if entrant.name in chosen
    )
    rows = [{"name": c.entrant.name, "obstacle": c.obstacle(), **c.cost(cases)} for c in contenders]
    return {"n": len(cases), "rows": rows}


def _chosen(config: BenchConfig, only: Collection[str]) -> Collection[str]:
    names = [entrant.name for entrant in config.judges]
    for name in only:
        if name not in names:
            raise InputError(f"No judge is named {name!r}. {nearest(name, names)}")
    return only or names


def _ratings(config: BenchConfig) -> list[Rating]:
    rated, tasks = Table(config.ratings, config).ratings[0], set(map(normalise, config.task_types))
    present = {normalise(entry.task_type) for entry, _ in rated}
    absent = [name for name in config.task_types if normalise(name) not in present]
    if absent and not tasks & present:
        raise InputError(f"{config.ratings}: no row has any of the task_types {absent}.")
    if absent:
        logger.warning("%s: no row has the task types %s.", config.ratings, absent)
    return [rating for entry, rating in rated if not tasks or normalise(entry.task_type) in tasks]


def _complete(contender: Contender, cases: Sequence[Case], chosen: bool) -> str | None:
    """Ask what the row has left. Returns why it has no figures, if it has none."""
    obstacle = contender.obstacle() or (None if chosen else "it was not chosen")
    if contender.journal.pending(cases) and not obstacle:
        if contender.url:
            contender.run(cases)
        else:
            from judgeforge.backends.isolation import releasing_gpu

            releasing_gpu(contender.run, cases)
            contender.journal.reload()
        if len(failed := contender.journal.pending(cases)) == len(set(cases)):
            raise JudgeforgeError(f"every request failed ({contender.journal[failed[0]].error})")
    return None if all(case in contender.journal for case in cases) else obstacle


def _measure(contender: Contender, ratings: Sequence[Rating]) -> tuple[Agreement, dict[str, Any]]:
    record, mode = contender.record, contender.mode
    raw = [(rating, contender.journal[rating.case]) for rating in ratings]
    ours = Agreement([(r, record.calibrated(verdict, r.case, mode)) for r, verdict in raw])
    greedy = Agreement([(r, Verdict(verdict.status, verdict.score)) for r, verdict in raw])
    figures = {"mode": mode, "greedy": greedy.summary(), "expected": ours.summary()}
    return ours, figures | overlap(record, mode, ratings)
