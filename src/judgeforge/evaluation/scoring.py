"""`score`: a verdict for each row of a file, written in the file's order."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from judgeforge.core.criterion import Criterion, labels
from judgeforge.core.errors import InputError
from judgeforge.core.files import replacing
from judgeforge.core.verdict import Mode, Verdict
from judgeforge.data_prep.table import Entry, Table
from judgeforge.evaluation.tally import Tally
from judgeforge.judge import Judge

# Rows are held this many at a time. Prefixes are shared within each such window.
WINDOW_ROWS = 4096


def score_table(
    judge: Judge, table: Table, out: str | Path, mode: Mode | None = None
) -> dict[str, Any]:
    """Write the verdicts to `out`, and return their mean, overall and by criterion."""
    count = table.case_count
    overall, by_criterion = Tally(), defaultdict[Criterion, Tally](Tally)
    for entry, verdict in write_verdicts(judge, table.cases(), count, table, Path(out), mode):
        overall.add(entry.case.criterion, verdict)
        by_criterion[entry.case.criterion].add(entry.case.criterion, verdict)
    return {
        "mode": judge.mode_for(mode),
        **overall.summary(),
        "by_criterion": {
            label: by_criterion[criterion].summary()
            for criterion, label in labels(by_criterion).items()
        },
    }


def write_verdicts(
    judge: Judge, entries: Iterable[Entry], count: int, table: Table, out: Path, mode: Mode | None
) -> Iterator[tuple[Entry, Verdict]]:
    """Judge the entries, yielding each with its verdict. `out` appears when all are done."""
    mode, remaining = judge.mode_for(mode), iter(entries)
    if out.resolve() == Path(table.source).resolve():
        raise InputError(f"{out} is the input itself. Choose another --out.")
    with (
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8") as file,
        tqdm(total=count, desc=f"scoring ({mode})", unit="row", delay=1, smoothing=0.05) as bar,
    ):
        while window := list(islice(remaining, WINDOW_ROWS)):
            cases = [entry.case for entry in window]
            verdicts = judge.score_many(cases, mode=mode, progress=bar.update)
            for entry, verdict in zip(window, verdicts, strict=True):
                file.write(verdict_line(entry, verdict))
                yield entry, verdict


def verdict_line(entry: Entry, verdict: Verdict) -> str:
    """The row's own columns and the verdict. A column in the way is kept as `input_NAME`."""
    added = asdict(verdict)
    criterion = entry.case.criterion
    if entry.fields.get("criteria_name") != criterion.name:
        added = {"criteria_name": criterion.name, "rubrics": criterion.rubric} | added
    own = {}
    for name, value in entry.row.items():
        while name in added or name in own:
            name = f"input_{name}"
        own[name] = _finite(value)
    return json.dumps(own | added, ensure_ascii=False, default=str) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
