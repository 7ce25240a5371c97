"""Verdicts kept on disk as they arrive, so that none is paid for twice."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from judgeforge.backends.protocol import Advance
from judgeforge.core.errors import InputError
from judgeforge.core.folders import locked, publish, staging
from judgeforge.core.rating import Case
from judgeforge.core.store import Store, digest
from judgeforge.core.verdict import Mode, Verdict
from judgeforge.judge import Judge

# Cases are held this many at a time. Prefixes are shared within each such window.
WINDOW_CASES = 4096


class Journal:
    """One judge's verdicts, by case. `identity` is all else that they depend on."""

    def __init__(self, folder: Path, identity: Any) -> None:
        self.store = Store(folder / f"{digest(identity)}.sqlite")
        self.errors = 0
        """Among the verdicts that it has got in this run."""

    def get(self, case: Case) -> Verdict | None:
        if (text := self.store.get(case_key(case))) is None:
            return None
        fields = json.loads(text)
        shares = fields["probabilities"] and {int(k): p for k, p in fields["probabilities"].items()}
        return Verdict(**fields | {"probabilities": shares})

    def __getitem__(self, case: Case) -> Verdict:
        if (verdict := self.get(case)) is None:
            raise InputError("The input changed while it was being scored. Run again.")
        return verdict

    def pending(self, cases: Iterable[Case]) -> list[Case]:
        """The distinct cases that were never asked, or got an `error`."""
        known = ((case, self.get(case)) for case in dict.fromkeys(cases))
        return [case for case, verdict in known if verdict is None or verdict.status == "error"]

    def fill(
        self, judge: Judge, cases: Iterable[Case], mode: Mode | None, label: str, count: int
    ) -> None:
        """Ask what is pending of the `count` cases."""
        with tqdm(total=count, desc=label, unit="row", delay=1, smoothing=0.05) as bar:
            asked = self._in_windows(iter(cases), bar.update)
            for batch, verdicts in judge.in_batches(asked, mode, bar.update):
                self._keep(batch, verdicts)

    def score(self, judge: Judge, mode: Mode | None, cases: Sequence[Case]) -> list[Verdict]:
        """A few cases, with no progress shown."""
        if pending := self.pending(cases):
            self._keep(pending, judge.score_many(pending, mode=mode))
        return [self[case] for case in cases]

    def _keep(self, cases: Sequence[Case], verdicts: Sequence[Verdict]) -> None:
        texts = (json.dumps(asdict(verdict)) for verdict in verdicts)
        self.store.put(dict(zip(map(case_key, cases), texts, strict=True)))
        self.errors += sum(verdict.status == "error" for verdict in verdicts)

    def _in_windows(self, cases: Iterator[Case], skip: Advance) -> Iterator[Case]:
        while window := list(islice(cases, WINDOW_CASES)):
            pending = self.pending(window)
            skip(len(window) - len(pending))
            yield from sorted(pending, key=lambda c: (c.instruction, c.reference, c.answer))


class Workspace:
    """Where a command keeps its verdicts and writes its results, until all of them are whole."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.staged = folder, staging(folder)
        self.journals: dict[str, Journal] = {}
        self.stores: list[Store] = []
        self.is_finished = True
        """False keeps what was paid for, for the next run."""

    def store(self, name: str) -> Store:
        self.stores.append(Store(self.folder / f"{name}.sqlite"))
        return self.stores[-1]

    def journal(self, judge: Judge, mode: Mode | None) -> Journal:
        mode = judge.mode_for(mode)
        limit = judge.max_new_tokens if mode == "think" else None
        identity = digest([judge.record.model_dump(mode="json"), judge.origin, mode, limit])
        return self.journals.setdefault(identity, Journal(self.folder, identity))

    def score(self, judge: Judge, cases: Sequence[Case], mode: Mode | None) -> list[Verdict]:
        journal = self.journal(judge, mode)
        journal.fill(judge, cases, mode, f"scoring ({judge.mode_for(mode)})", len(cases))
        return [journal[case] for case in cases]


@contextmanager
def workspace(out: Path, is_file: bool = False) -> Iterator[Workspace]:
    """One run at a time fills `out`. What it was told stays on disk until nothing has failed."""
    if out.is_dir() if is_file else out.is_file():
        raise InputError(f"{out} is in the way; --out names a {'file' if is_file else 'folder'}.")
    folder = out.with_name(f".{out.name}.unfinished") if is_file else out / ".unfinished"
    with locked(folder, out):
        work = Workspace(folder)
        try:
            yield work
            publish(work.staged, folder.parent)
        finally:
            shutil.rmtree(work.staged, ignore_errors=True)
            for store in (*work.stores, *(journal.store for journal in work.journals.values())):
                store.close()
        if work.is_finished and not any(journal.errors for journal in work.journals.values()):
            shutil.rmtree(folder, ignore_errors=True)


def case_key(case: Case) -> str:
    criterion = case.criterion
    return digest([case.instruction, case.reference, case.answer, criterion.name, criterion.rubric])
