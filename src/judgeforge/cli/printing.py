"""Results, as people read them."""

from collections.abc import Iterable, Sequence
from typing import Any

import typer

Result = dict[str, Any]

_METRICS = {
    "n": "n",
    "coverage": "coverage",
    "rmse": "RMSE",
    "macro_f1": "macro-F1",
    "spearman": "Spearman",
    "within_criterion_spearman": "within criteria",
}


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], names: int = 1) -> None:
    """The first `names` columns are text, and the rest are figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        drawn.add_column(header, justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_cell(value)) for value in row))  # as Text, a name is never markup
    Console().print(drawn)


def _cell(value: Any) -> str:
    return "–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def prepared(manifest: Result) -> None:
    left_out = [(f"left out: {reason}", count) for reason, count in manifest["left_out"].items()]
    table(["", "rows"], [*manifest["splits"].items(), *left_out, ("read", manifest["input_rows"])])
    typer.echo(f"{manifest['sft_samples']:,} chat samples, in the {manifest['template']} template.")
    if ood := manifest["ood"]:
        typer.echo(
            f"Out of domain: {ood['ratings']:,} ratings on {ood['criteria']} criteria, "
            f"{ood['unseen_criteria']} of them unseen in training."
        )
        if ood["published_ratings"]:
            share, published = ood["share_of_published"], ood["published_ratings"]
            typer.echo(f"That is {share:.1%} of the published split's {published:,} ratings.")


def trained(result: Result) -> None:
    line = (
        f"{result['steps']:,} steps on {result['ratings_seen']:,} ratings "
        f"in {result['train_seconds']:.0f} s."
    )
    if result.get("validation_loss") is not None:
        line += (
            f" Kept step {result['best_step']}, validation loss {result['validation_loss']:.3f}."
        )
    if "mean_reward" in result:
        line += (
            f" Mean reward {result['mean_reward']:.2f}; {result['flat_groups']:.0%} flat groups."
        )
    typer.echo(line)


def evaluated(metrics: Result) -> None:
    for title, groups in (
        (f"{metrics['mode']} mode", {"all": metrics}),
        ("criterion", metrics["by_criterion"]),
        ("task type", metrics["by_task_type"]),
    ):
        if groups:
            rows = ([name, *(group[key] for key in _METRICS)] for name, group in groups.items())
            table([title, *_METRICS.values()], rows)
    _failures(metrics)


def scored(summary: Result) -> None:
    groups = [*summary["by_criterion"].items(), ("all", summary)]
    table(
        ["criterion", "n", "scored", "mean (0–1)", "at least", "at most"],
        (
            [name, group["n"], group["scored"], group["mean"], *group["bounds"]]
            for name, group in groups
        ),
    )
    _failures(summary)


def _failures(summary: Result) -> None:
    failures = [f"{count} {name}" for name, count in summary["statuses"].items() if name != "ok"]
    if failures:
        typer.echo(f"{summary['scored']} of {summary['n']} scored; {', '.join(failures)}.")


def ran(summary: Result) -> None:
    prepared(summary["prepare"])
    for stage in ("sft", "grpo"):
        typer.echo(f"{stage}: ", nl=False)
        if "skipped" in summary[stage]:
            typer.echo(f"skipped, since {summary[stage]['skipped']}.")
        else:
            trained(summary[stage])
    keys = ["judge", "split", "mode", *_METRICS]
    rows = ([result[key] for key in keys] for result in summary["eval"])
    table([*keys[:3], *_METRICS.values()], rows, names=3)
    typer.echo(f"The judge is in {summary['judge']}.")


def exported(result: Result) -> None:
    typer.echo(f"Serve the merged model:\n  {result['serve_merged']}")
    if result["serve_adapter"]:
        typer.echo(f"Or the adapter on its base:\n  {result['serve_adapter']}")
