"""`eval`: a judge's verdicts on rated rows, and how well they agree with the raters."""

from pathlib import Path
from typing import Any

from judgeforge.core.criterion import labels
from judgeforge.core.files import write_json
from judgeforge.core.verdict import Mode
from judgeforge.data_prep.table import Table
from judgeforge.evaluation.metrics import agreement, grouped
from judgeforge.evaluation.scoring import write_verdicts
from judgeforge.judge import Judge

METRICS_FILE = "metrics.json"


def evaluate(
    judge: Judge, table: Table, out: str | Path, mode: Mode | None = None
) -> dict[str, Any]:
    """Write `verdicts.jsonl` and `metrics.json` into `out`, and return the metrics."""
    out = Path(out)
    rated, left_out = table.ratings
    entries = [entry for entry, _ in rated]
    written = write_verdicts(judge, entries, len(entries), table, out / "verdicts.jsonl", mode)
    judged = [(rating, verdict) for (_, verdict), (_, rating) in zip(written, rated, strict=True)]

    label = labels(entry.case.criterion for entry in entries)
    by_criterion = grouped(judged, (label[entry.case.criterion] for entry in entries))
    by_task = grouped(judged, (entry.task_type for entry in entries))
    metrics = {
        "mode": judge.mode_for(mode),
        **agreement(judged),
        "left_out": left_out.counts,
        "by_criterion": {name: agreement(group) for name, group in sorted(by_criterion.items())},
        "by_task_type": {name: agreement(group) for name, group in sorted(by_task.items()) if name},
    }
    write_json(out / METRICS_FILE, metrics)
    return metrics
