"""Verdicts kept on disk as they arrive, so that none is paid for twice."""

import hashlib
import json
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from tqdm.auto import tqdm

from judgeforge.core.rating import Case
from judgeforge.core.verdict import Mode, Verdict
from judgeforge.judge import Judge

_CASES_AT_ONCE = 512
_LINE = TypeAdapter(tuple[str, Verdict])


class Journal:
    """One judge's verdicts, by case. `identity` is all else that they depend on."""

    def __init__(self, folder: Path, identity: Any) -> None:
        self._path = folder / f"{_digest(identity)}.jsonl"
        self._verdicts: dict[str, Verdict] = {}
        self.reload()

    def reload(self) -> None:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):  # a kill can leave half a line
                key, verdict = _LINE.validate_json(line)
                self._verdicts[key] = verdict

    def __getitem__(self, case: Case) -> Verdict:
        return self._verdicts[case_key(case)]

    def __contains__(self, case: Case) -> bool:
        return case_key(case) in self._verdicts

    def pending(self, cases: Iterable[Case]) -> list[Case]:
        """The distinct cases that were never asked, or got an `error`."""
        known = ((case, self._verdicts.get(case_key(case))) for case in dict.fromkeys(cases))
        return [case for case, verdict in known if verdict is None or verdict.status == "error"]

    def fill(
        self, judge: Judge, cases: Sequence[Case], mode: Mode | None, label: str, in_flight: int = 0
    ) -> None:
        """Ask a server `in_flight` cases at a time, or a model in this process whole batches."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        cases = sorted(self.pending(cases), key=lambda case: (case.instruction, case.answer))
        size, lock = 1 if in_flight else _CASES_AT_ONCE, threading.Lock()
        batches = (cases[start : start + size] for start in range(0, len(cases), size))

        def ask(batch: Sequence[Case]) -> None:
            verdicts = judge.score_many(batch, mode=mode, progress=bar.update)
            found = dict(zip(map(case_key, batch), verdicts, strict=True))
            with lock, self._path.open("a", encoding="utf-8") as file:
                file.writelines("\n" + json.dumps([k, asdict(v)]) for k, v in found.items())
                self._verdicts |= found

        with (
            tqdm(total=len(cases), desc=label, unit="row", delay=1) as bar,
            ThreadPoolExecutor(max(1, in_flight)) as pool,
        ):
            list(pool.map(ask, batches) if in_flight else map(ask, batches))


def case_key(case: Case) -> str:
    criterion = case.criterion
    return _digest(
        [case.instruction, case.reference, case.answer, criterion.name, criterion.rubric]
    )


def _digest(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
