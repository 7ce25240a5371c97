"""The commands that test a judge's weaknesses, compare systems with it, and watch a log."""

import signal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from judgeforge.cli import options as o
from judgeforge.cli.judging import fail_if_never_reached, load_judge, open_table
from judgeforge.cli.printing import Result, estimated, table
from judgeforge.cli.running import fail, show, working
from judgeforge.core.errors import InputError


@o.expanded
def audit(
    judge: o.JudgeSource,
    ratings: o.Rows,
    out: o.OutFolder,
    loading: o.Loading,
    reading: o.Reading,
    mode: o.JudgeMode = None,
    answers: Annotated[int, Option(min=1, help="How many answers to change.")] = 64,
    strict: Annotated[bool, Option("--strict", help="Exit 1 if a check fails.")] = False,
    json: o.Json = False,
) -> None:
    """Change answers in ways that should not raise a score, and report what the judge does."""
    with working():
        rated = open_table(judge, mode, ratings, reading)
        rated.ratings  # noqa: B018  (a fault in the file shows before a model loads)
        from judgeforge.evaluation.audit import audit

        result = audit(load_judge(judge, loading), rated, out, mode, answers)
    show(result, json, partial(_audited, out=out))
    fail_if_never_reached(result, out)
    if strict and result["failed"]:
        fail(f"The judge failed {', '.join(result['failed'])}.", 1)
    if strict and not any(check["passed"] for check in result["checks"].values()):
        fail("No check could be run.", 1)


def _audited(result: Result, out: Path) -> None:
    table(
        ["check", "result", "effect", "gained a level"],
        (
            [name, c["status"], estimated(c["effect"], c["interval"]), c["gained_level"]]
            for name, c in result["checks"].items()
        ),
        names=2,
    )
    typer.echo(f"The worst cases, and why a check was not run, are in {out / 'report.html'}.")


@o.expanded
def compare(
    judge: o.JudgeSource,
    answers: Annotated[list[str], Argument(help="Rows with model_id, pairs, or a file a system.")],
    out: o.OutFolder,
    loading: o.Loading,
    reading: o.Reading,
    mode: o.JudgeMode = None,
    pairwise: Annotated[
        bool, Option("--pairwise", help="Show a chat model both answers, in both orders.")
    ] = False,
    ratings: Annotated[str | None, Option(help="People's ratings of some of the answers.")] = None,
    margin: Annotated[float, Option(min=0, max=1, help="The least lead of a DPO pair.")] = 0.1,
    json: o.Json = False,
) -> None:
    """Compare the answers of two or more systems, and export preference pairs."""
    with working():
        from judgeforge.core.builtin import builtin_criteria
        from judgeforge.core.sources import record_of
        from judgeforge.data_prep.systems import read_contest
        from judgeforge.data_prep.table import Table
        from judgeforge.evaluation import compare
        from judgeforge.evaluation.scoring import refuse_to_replace

        record = record_of(judge, loading.template)
        own = [trained.criterion for trained in record.criteria]
        known = own or [builtin_criteria(record.language)["overall"]]
        for source in answers:
            refuse_to_replace(source, *(out / name for name in compare.WRITTEN))
        contest = read_contest(answers, reading.config(), known)
        if ratings and pairwise:
            raise InputError("--ratings correct mean scores, and --pairwise gives none.")
        if ratings:
            whole = reading.config().model_copy(update={"limit": None})
            contest.add_ratings(Table(ratings, whole, known))
        loaded = load_judge(judge, loading)
        result = compare.compare(loaded, contest, out, mode, pairwise=pairwise, margin=margin)
    show(result, json, partial(_compared, out=out))
    if not result["scored"]:
        fail(f"No pair was decided. The verdicts were {result['statuses']}.", 1)


def _compared(result: Result, out: Path) -> None:
    def cells(row: Result, *keys: str) -> list[str]:
        return [estimated(**row[key]) for key in keys]

    table(
        ["A", "B", "n", "coverage", "A's win rate", "at equal length"],
        (
            [m["a"], m["b"], m["n"], m["coverage"], *cells(m, "win_rate", "length_controlled")]
            for m in result["matches"]
        ),
        names=2,
    )
    table(
        ["system", "Bradley–Terry", "judge's mean", "corrected by people"],
        (
            [name, estimated(**own["strength"], digits=0), *cells(own, "mean", "corrected_mean")]
            for name, own in result["systems"].items()
        ),
    )
    if found := result["accuracy"]:
        row = [
            found["n"],
            found["coverage"],
            found["ties"],
            *cells(found, "by_score", "by_expected"),
        ]
        table(["labelled pairs", "coverage", "ties", "accuracy", "by expected"], [row], names=0)
    typer.echo(f"{result['preference_pairs']:,} pairs for DPO are in {out / 'pairs.jsonl'}.")


@o.expanded
def monitor(
    judge: o.JudgeSource,
    log: Annotated[str, Argument(help="A JSONL log, or - for standard input.")],
    loading: o.Loading,
    out: o.OutFolder = Path("runs/monitor"),
    column: o.Columns = None,
    criterion: o.Criteria = None,
    mode: o.JudgeMode = None,
    sample: Annotated[float, Option(min=0, max=1, help="The share of lines to score.")] = 1.0,
    window: Annotated[int, Option(min=1, help="Verdicts in a rolling mean.")] = 200,
    alert: Annotated[
        list[str] | None, Option(metavar="NAME=LEAST", help="Such as safety=0.9. Repeatable.")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="For Prometheus.")] = None,
    once: Annotated[bool, Option("--once", help="Stop at the end of the log.")] = False,
    json: o.Json = False,
) -> None:
    """Score a live log, with rolling means, Prometheus metrics and alerts."""
    with working():
        from judgeforge.monitoring.monitor import Watch, monitor

        columns, alerts = o.Reading(column).config().columns, o.thresholds("--alert", alert)
        watch = Watch(criterion or (), columns, sample, window, alerts, mode)
        loaded = load_judge(judge, loading)
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            result = monitor(loaded, log, out, watch, follow=not once, port=port)
        finally:
            signal.signal(signal.SIGTERM, earlier)
    show(result, json, _monitored)
    if result["lines"]["unusable"] and not result["lines"]["scored"]:
        fail("No line could be used. A line needs instruction and answer, or messages.", 2)


def _monitored(result: Result) -> None:
    table(
        ["criterion", "n", "coverage", "mean (0–1)", "at least", "alert"],
        ([name, *own.values()] for name, own in result["criteria"].items()),
    )
    typer.echo(
        ", ".join(f"{count:,} lines {fate}" for fate, count in result["lines"].items()) + "."
    )


@o.expanded
def criteria(
    reading: o.Reading,
    ratings: Annotated[
        str | None, Argument(help="List those of these rows, such as ai-forever/POLLUX.")
    ] = None,
    out: Annotated[Path | None, Option(help="A criterion file to write them to.")] = None,
    json: o.Json = False,
) -> None:
    """List the built-in criteria, or those of a data set."""
    with working():
        from judgeforge.core.builtin import builtin_criteria, builtin_named
        from judgeforge.core.criterion import criterion_named, write_criteria

        found: list[Any] = [
            (k, c) for lang in ("en", "ru") for k, c in builtin_criteria(lang).items()
        ]
        if ratings:
            from judgeforge.data_prep.table import Table

            rated = Table(ratings, reading.config()).ratings[0]
            found = [("", c) for c in dict.fromkeys(rating.case.criterion for _, rating in rated)]
        elif reading.criterion:
            every = [criterion for _, criterion in found]
            chosen = {builtin_named(n) or criterion_named(n, every) for n in reading.criterion}
            found = [pair for pair in found if pair[1] in chosen]
        if out:
            write_criteria(out, [criterion for _, criterion in found])
    show({"criteria": [{"key": key, **vars(c)} for key, c in found]}, json, _listed)


def _listed(result: Result) -> None:
    table(
        ["key", "name", "the best level", "levels"],
        (
            [c["key"], c["name"], c["levels"][-c["higher_is_better"]], len(c["levels"])]
            for c in result["criteria"]
        ),
        names=2,
    )


@o.expanded
def doctor(
    loading: o.Loading,
    judge: Annotated[
        str | None, Argument(help="A judge to try, with --url if it is served.")
    ] = None,
    recipe: Annotated[Path | None, Option(help="A config to hold against the memory.")] = None,
    json: o.Json = False,
) -> None:
    """Check versions, the GPU and its memory against a recipe, and a judge's server."""
    with working():
        from judgeforge.core.config import load_config
        from judgeforge.doctor import examine

        found = examine(
            load_config(recipe) if recipe else None, judge or loading.url, **vars(loading)
        )
    result = {"checks": [vars(finding) for finding in found]}
    show(result, json, lambda r: table(["check", "", ""], map(dict.values, r["checks"]), names=3))
    if any(finding.status == "failed" for finding in found):
        raise typer.Exit(1)
