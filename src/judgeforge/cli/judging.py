"""The commands that run a judge over rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from judgeforge.cli import options as o
from judgeforge.cli import printing
from judgeforge.cli.running import fail, show, working
from judgeforge.core.config import ReadConfig, make_config
from judgeforge.core.sources import record_of
from judgeforge.core.verdict import Mode
from judgeforge.judge import Judge

if TYPE_CHECKING:
    from judgeforge.data_prep.table import Table


def evaluate(
    judge: o.JudgeSource,
    ratings: o.Rows,
    out: o.OutFolder,
    mode: o.JudgeMode = None,
    backend: o.Backend = None,
    url: o.Url = None,
    model: o.ServedModel = None,
    device: o.Device = None,
    template: o.Template = None,
    max_new_tokens: o.MaxNewTokens = 512,
    concurrency: o.Concurrency = 16,
    column: o.Columns = None,
    criterion: o.Criteria = None,
    limit: o.Limit = None,
    json: o.Json = False,
) -> None:
    """Measure how well a judge agrees with people."""
    with working():
        table = _table(judge, mode, ratings, o.reading(column, criterion, limit))
        table.ratings  # noqa: B018  (a fault in the file shows before a model loads)
        from judgeforge.evaluation.evaluate import evaluate

        loaded = Judge.load(
            judge,
            url=url,
            model=model,
            backend=backend,
            device=device,
            template=template,
            max_new_tokens=max_new_tokens,
            concurrency=concurrency,
        )
        metrics = evaluate(loaded, table, out, mode)
    show(metrics, json, printing.evaluated)
    _fail_if_never_reached(metrics, out)


def score(
    judge: o.JudgeSource,
    rows: o.Rows,
    out: Annotated[Path, Option(help="The JSONL file of verdicts to write.")],
    mode: o.JudgeMode = None,
    backend: o.Backend = None,
    url: o.Url = None,
    model: o.ServedModel = None,
    device: o.Device = None,
    template: o.Template = None,
    max_new_tokens: o.MaxNewTokens = 512,
    concurrency: o.Concurrency = 16,
    column: o.Columns = None,
    criterion: o.Criteria = None,
    limit: o.Limit = None,
    fail_under: Annotated[
        float | None,
        Option(min=0, max=1, help="Exit 1 if the mean, with failures as 0, is below this."),
    ] = None,
    json: o.Json = False,
) -> None:
    """Write a verdict for each row."""
    with working():
        table = _table(judge, mode, rows, o.reading(column, criterion, limit))
        table.case_count  # noqa: B018  (a fault in the file shows before a model loads)
        from judgeforge.evaluation.scoring import score_table

        loaded = Judge.load(
            judge,
            url=url,
            model=model,
            backend=backend,
            device=device,
            template=template,
            max_new_tokens=max_new_tokens,
            concurrency=concurrency,
        )
        summary = score_table(loaded, table, out, mode)
    show(summary, json, printing.scored)
    _fail_if_never_reached(summary, out)
    if fail_under is not None and summary["bounds"][0] < fail_under:
        fail(f"The mean may be as low as {summary['bounds'][0]:.3f}, below {fail_under}.", 1)


def _table(judge: str, mode: Mode | None, source: str, reading: dict[str, Any]) -> "Table":
    from judgeforge.data_prep.table import Table

    record = record_of(judge)
    record.mode_for(mode)
    known = [trained.criterion for trained in record.criteria]
    return Table(source, make_config(ReadConfig, reading), known)


def _fail_if_never_reached(summary: dict[str, Any], out: Path) -> None:
    if summary["statuses"].get("error") == summary["n"]:
        fail(f"Every request failed. The verdicts in {out} say why.", 1)
