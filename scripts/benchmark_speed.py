"""Time judgeforge beside its baselines on this machine, and print the table.

python scripts/benchmark_speed.py [--ratings FOLDER] [--pandalm FILE] [--only GROUP]...

With a GPU it runs the GPU lines, on Qwen3-4B's shape with random weights. Without one it runs
the CPU lines, on SmolLM2-135M-Instruct.
"""

import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import torch
import typer
from speed import grpo, pairs, reward, rl, scoring, servers, sft, workloads
from speed.measuring import SMOLLM2, Line, Timing, alone, import_once
from vllm_server import ENVIRONMENT

WITH_VLLM = ("rl", "reward", "scoring", "rubrics", "think")
GROUPS = ("sft", "unshared", "pairs", "grpo", *WITH_VLLM, "serve")
# Name, file, the column whose median value is timed, and every how many of its ratings are taken.
REAL_RATINGS = (
    ("MRBench", "mrbench.parquet", "instruction", 1),
    ("SummEval-OP", "summeval_op.parquet", "instruction", 1),
    ("TTCW", "ttcw.parquet", "answer", 2),
)


def pair_lines(
    model: str,
    name: str,
    several: tuple[workloads.Rows, workloads.Rows],
    single: tuple[workloads.Rows, workloads.Rows],
    scratch: Path,
) -> Iterator[Line]:
    """`several` has tasks whose answers are each in several pairs, and `single` one pair a task."""
    batching = pairs.best_batching(model, several[1], scratch)
    yield from pairs.compare(f"pairs, {name}", 3, model, several, batching, scratch / "several")
    yield from pairs.compare(
        "pairs, only the prompt shared", 2, model, single, batching, scratch / "single"
    )


def cpu_lines(ratings: Path, pandalm: Path, groups: list[str], scratch: Path) -> Iterator[Line]:
    mrbench = ratings / "mrbench.parquet"

    def tasks(count: int) -> tuple[workloads.Rows, workloads.Rows]:
        return workloads.typical_trees(mrbench, "instruction", count)

    if "rl" in groups:
        yield from rl.compare(SMOLLM2, tasks(8), scratch / "rl")
    if "reward" in groups:
        yield from reward.compare(tasks(8), scratch / "reward")
    if "scoring" in groups:
        yield from scoring.compare(tasks(2), scratch / "scoring")
    if "rubrics" in groups:
        yield from scoring.long_rubrics(scratch / "rubrics")
    if "think" in groups:
        yield from scoring.against_thinking(tasks(2), scratch / "think")
    if "serve" in groups:
        yield from reward.serve(tasks(4), scratch / "serve")
    for name, file, column, stride in REAL_RATINGS if "sft" in groups else ():
        timed, warm_up = workloads.typical_trees(ratings / file, column, 1)
        rows = (timed[::stride], warm_up[::stride])
        yield sft.compare(f"sft, {name}", 6, SMOLLM2, rows, scratch / name)[0]
    if "unshared" in groups:
        rows = workloads.unrelated(mrbench, 16)
        yield sft.compare("sft, nothing shared", 1, SMOLLM2, rows, scratch / "unshared")[0]
    if "pairs" in groups:
        several, single = (pairs.sampled_tasks(pandalm, *size) for size in ((8, False), (20, True)))
        yield from pair_lines(SMOLLM2, "PandaLM", several, single, scratch)
    if "grpo" in groups:
        yield from grpo.compare(SMOLLM2, scratch / "grpo")


def gpu_lines(
    shape: dict[str, int], answers: int, groups: list[str], scratch: Path
) -> Iterator[Line]:
    model = str(scratch / "model")
    alone(workloads.save_random_model, scratch / "model", shape)

    def rows(
        count: int, comments: int, shared: bool = True
    ) -> tuple[workloads.Rows, workloads.Rows]:
        return (
            workloads.pollux_shaped(count, comments, 0, shared),
            workloads.pollux_shaped(max(1, count // 3), comments, 1, shared),
        )

    if "sft" in groups:
        line, result = sft.compare("sft, three comments", 7, model, rows(answers, 3), scratch / "3")
        yield line
        yield sft.compare("sft, one comment", 3.2, model, rows(answers, 1), scratch / "1")[0]
        yield sft.use_of_device(result, shape)
    if "unshared" in groups:
        yield sft.compare(
            "sft, nothing shared", 1, model, rows(8 * answers, 0, False), scratch / "0"
        )[0]
    if "pairs" in groups:
        # PandaLM has about four answers and six pairs a task.
        several, single = (
            (pairs.made_up_tasks(answers**2, size, 0), pairs.made_up_tasks(answers, size, 1))
            for size in (4, 2)
        )
        yield from pair_lines(model, "four answers a task", several, single, scratch)
    if "grpo" in groups:
        yield from grpo.compare(model, scratch / "grpo")
    if "scoring" in groups:
        yield scoring.use_of_device(model, shape, rows(4 * answers, 0), scratch / "scoring")
    if "rl" in groups and torch.cuda.is_available():
        yield from rl.compare(model, rows(8, 0), scratch / "rl")


def describe(timing: Timing) -> str:
    notes = [timing.settings] * bool(timing.settings)
    notes += [f"{timing.peak_gb:.1f} GB"] if timing.peak_gb else []
    notes += [f"warm-up {timing.warm_up_seconds:.0f} s"] if timing.warm_up_seconds else []
    return f"{timing.seconds:.1f} s" + f" ({'; '.join(notes)})" * bool(notes)


def main(
    ratings: Annotated[
        Path | None, typer.Option(help="The folder of MRBench, SummEval-OP and TTCW, for a CPU.")
    ] = None,
    pandalm: Annotated[
        Path | None, typer.Option(help="PandaLM's test set, for the pairs on a CPU.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(GROUPS)}.")] = None,
    miniature: Annotated[bool, typer.Option(help="Run the GPU lines on a toy model.")] = False,
) -> None:
    groups, on_gpu = only or list(GROUPS), torch.cuda.is_available()
    if set(groups) - set(GROUPS):
        raise typer.BadParameter(f"--only takes {', '.join(GROUPS)}.")
    if not (on_gpu or miniature):
        groups = only or [group for group in groups if pandalm or group != "pairs"]
        if not ratings and groups != ["pairs"]:
            raise typer.BadParameter("The CPU lines need --ratings.")
        if not pandalm and "pairs" in groups:
            raise typer.BadParameter("The pairs need --pandalm on a CPU.")
    if ratings and (absent := [f for _, f, *_ in REAL_RATINGS if not (ratings / f).exists()]):
        raise typer.BadParameter(f"{ratings} lacks {', '.join(absent)}.")
    served = set() if miniature else {*groups} & ({"rl"} if on_gpu else {*WITH_VLLM})
    if served and not (ENVIRONMENT / "bin" / "vllm").exists():
        raise typer.BadParameter(
            f"{', '.join(sorted(served))}: run scripts/setup_vllm_cpu.sh first, or name an "
            "environment that has vLLM in JUDGEFORGE_VLLM_ENV."
        )
    if "scoring" in served and not servers.LLAMA_CPP.exists():
        raise typer.BadParameter("scoring: run scripts/setup_servers.sh first.")
    if miniature:
        import_once()
    processor = torch.cpu.get_capabilities().get("cpu_name") if not on_gpu else None
    hardware = torch.cuda.get_device_name() if on_gpu else processor or platform.machine()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "trl"))
    print(f"{hardware}, {torch.get_num_threads()} threads; {libraries}\n")
    print("| work | baseline | judgeforge | ratio | target |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        if on_gpu or miniature:
            shape, answers = (workloads.MINIATURE, 1) if miniature else (workloads.QWEN3_4B, 12)
            lines = gpu_lines(shape, answers, groups, Path(scratch))
        else:
            lines = cpu_lines(ratings or Path(), pandalm, groups, Path(scratch))
        for line in lines:
            sides = f"{describe(line.baseline)} | {describe(line.ours)}"
            target = f"{line.target:g}×" + " (missed)" * (line.ratio < line.target)
            print(f"| {line.work} | {sides} | {line.ratio:.2f}× | {target} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
