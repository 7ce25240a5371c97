"""Time one answer, and a large file, through the command, Python and HTTP.

python scripts/benchmark_interfaces.py MLQE_TRAIN_FILE [--rows 50000] [--model MODEL]

One answer is scored by SmolLM2-135M. By default the file is scored by a model of one tiny layer
with SmolLM2's tokenizer, so that the time is what judgeforge spends around a model.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice, product
from pathlib import Path

import typer
from judge_server import judge_server
from speed.judges import DEFAULT, save_judge
from speed.measuring import SMOLLM2, alone
from speed.workloads import MINIATURE
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen3Config

from judgeforge import Case, Criterion, Judge
from judgeforge.core.allocator import claim_process

NAMES = ("Accuracy", "Fluency", "Grammar", "Terms", "Style", "Names", "Numbers", "Register")
CRITERIA = [Criterion(name, {0: "Poor.", 1: "Fair.", 2: "Good."}) for name in NAMES]


def seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def by_command(judge: Path, cases: Sequence[Case], scratch: Path) -> float:
    """The whole process, with its imports and the loading of the judge."""
    rows = (
        {"instruction": c.instruction, "answer": c.answer, "criteria_name": c.criterion.name}
        for c in cases
    )
    (scratch / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    out = scratch / f"{len(cases)}.jsonl"
    command = [sys.executable, "-m", "judgeforge", "score", judge, scratch / "in.jsonl"]
    return seconds(
        lambda: subprocess.run([*command, "--out", out], check=True, stdout=subprocess.DEVNULL)
    )


def by_python(source: str | Path, warm_up: Case, cases: Sequence[Case]) -> float:
    """One call on a judge that is loaded. With a URL, that call goes over HTTP."""
    claim_process()
    judge, verdicts = Judge.load(source), []
    judge.score_many([warm_up])
    taken = seconds(lambda: verdicts.extend(judge.score_many(cases)))
    if (statuses := {verdict.status for verdict in verdicts}) != {"ok"}:
        raise RuntimeError(f"scoring gave {statuses}")
    return taken


def tiny_model(folder: Path) -> str:
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    tokenizer.save_pretrained(folder)
    config = Qwen3Config(**MINIATURE | {"vocab_size": len(tokenizer)}, tie_word_embeddings=True)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def main(file: Path, rows: int = 50_000, model: str | None = None) -> None:
    with file.open(encoding="utf-8", newline="") as text:
        last, *lines = csv.DictReader(text, delimiter="\t", quoting=csv.QUOTE_NONE)
    warm_up = Case(last["original"], last["translation"], CRITERIA[0])
    every = (Case(line["original"], line["translation"], c) for line, c in product(lines, CRITERIA))
    cases = list(islice(every, rows))
    print("| ratings | command | Python | HTTP |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for base, own in ((SMOLLM2, cases[:1]), (model or tiny_model(scratch / "tiny"), cases)):
            judge = save_judge(base, DEFAULT, cases, scratch / str(len(own)))
            taken = [by_command(judge, own, scratch), alone(by_python, judge, warm_up, own)]
            with judge_server(judge) as (url, _):
                taken.append(alone(by_python, url, warm_up, own))
            print(f"| {len(own):,} | {' | '.join(f'{one:.2f} s' for one in taken)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
