"""`fast` scoring: `local` beside vLLM and llama.cpp, beside a GPU's peak, and beside `think`."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from judgeforge import Case, Criterion, Judge
from judgeforge.backends import compiled_scoring
from judgeforge.core.answer_gate import gate_case
from judgeforge.core.tokens import as_tokens
from judgeforge.trees.packing import lay_out, next_token
from speed import servers
from speed.judges import DEFAULT, cases_of, fast_prompts, local_settings, save_judge
from speed.measuring import SMOLLM2, Line, Timing, alone, at_peak, peak_gb
from speed.workloads import Rows, rubric, words


def compare(rows: tuple[Rows, Rows], scratch: Path) -> Iterator[Line]:
    """The baseline is the fastest server, on `english`. One that falls behind is stopped."""
    cases, warm_up = map(cases_of, rows)
    default, english = (save_judge(SMOLLM2, name, cases, scratch) for name in (DEFAULT, "english"))
    on_default, on_english = alone(_local, [default, english], warm_up, cases)

    prompts, warming = fast_prompts(english, cases), fast_prompts(english, warm_up[:2])
    baselines = {f"vLLM, {servers.DTYPE}": servers.vllm(english)} | {
        f"llama.cpp, {file.stem}": servers.llama_cpp(file)
        for file in servers.gguf_files(english, scratch)
    }
    timings: list[Timing] = []
    for name, server in baselines.items():
        with server as url, suppress(TimeoutError):
            servers.complete(url, warming)
            to_beat = min((timing.seconds for timing in timings), default=None)
            timings.append(Timing(servers.complete(url, prompts, 1, to_beat), settings=name))
    baseline = min(timings, key=lambda timing: timing.seconds)
    yield Line(f"`fast`, {len(cases)} MRBench ratings, default settings", 4, baseline, on_default)
    yield Line("the same, on the same tokens", 1.5, baseline, on_english)


def long_rubrics(scratch: Path) -> Iterator[Line]:
    chance = random.Random(0)
    criteria = [Criterion(words(chance, 2), rubric(chance, 200)) for _ in range(8)]
    texts = [(words(chance, 20), words(chance, 500)) for _ in range(1 + 16)]
    cases = [Case(*pair, criterion) for pair in texts for criterion in criteria]
    warm_up, cases = cases[:8], cases[8:]
    first, pollux = (save_judge(SMOLLM2, t, cases, scratch) for t in ("rubrics_first", "pollux"))
    (ours,) = alone(_local, [first], warm_up, cases)
    with servers.vllm(pollux) as url:
        servers.complete(url, fast_prompts(pollux, warm_up))
        seconds = servers.complete(url, fast_prompts(pollux, cases))
    baseline = Timing(seconds, settings=f"vLLM, `pollux`, {servers.DTYPE}")
    yield Line("`fast`, 16 answers on 8 long rubrics", 2, baseline, ours)


def against_thinking(rows: tuple[Rows, Rows], scratch: Path) -> Iterator[Line]:
    cases, warm_up = map(cases_of, rows)
    english, timings = save_judge(SMOLLM2, "english", cases, scratch), {}
    with servers.vllm(english) as url:
        for tokens in (1, servers.THINKING, 256):
            # A first token of each run's own keeps it out of the other runs' prefix cache.
            warming, prompts = (
                [[tokens, *prompt[1:]] for prompt in fast_prompts(english, part)]
                for part in (warm_up[:2], cases)
            )
            servers.complete(url, warming, min(tokens, 4))
            timings[tokens] = Timing(servers.complete(url, prompts, tokens), settings="vLLM")
    for tokens, target in ((servers.THINKING, 2), (256, 5)):
        work = f"`fast` against {tokens} tokens of thinking, on one vLLM"
        yield Line(work, target, timings[tokens], timings[1])


def use_of_device(
    model: str, shape: dict[str, int], rows: tuple[Rows, Rows], scratch: Path
) -> Line:
    """The work that is counted is that of one tree of all prompts, in which nothing repeats."""
    cases, warm_up = map(cases_of, rows)
    folder = save_judge(model, "pollux", cases, scratch)
    prompts = map(as_tokens, fast_prompts(folder, cases))
    tree = lay_out([next_token(prompt, prompt[:1]) for prompt in prompts])
    ideal = at_peak(shape, len(tree), float(tree.positions.mean()) + 1, training=False)
    return Line("`fast`, use of the card", 0.6, ideal, *alone(_local, [folder], warm_up, cases))


def _local(folders: list[Path], warm_up: Sequence[Case], cases: Sequence[Case]) -> list[Timing]:
    """The warm-up is on other answers. It leaves fixed rubrics cached, as they are in service."""
    compiled_scoring.SECONDS_BEFORE_COMPILING = 0  # a GPU compiles in the warm-up
    timings = []
    for folder in folders:
        judge = Judge.load(folder, backend="local")
        first = _seconds(judge, warm_up)
        timings.append(Timing(_seconds(judge, cases), peak_gb(), local_settings(judge), first))
    return timings


def _seconds(judge: Judge, cases: Sequence[Case]) -> float:
    """A judge that has an answer gate is also asked that, once for each answer."""
    gates = dict.fromkeys(map(gate_case, cases)) if judge.record.answer_gate else ()
    started = time.monotonic()
    if (statuses := {v.status for v in judge.score_many([*cases, *gates])}) != {"ok"}:
        raise RuntimeError(f"scoring gave {statuses}")
    return time.monotonic() - started
