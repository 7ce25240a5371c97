"""`run`: prepare → sft → grpo → eval. A stage that is finished on the same inputs is kept."""

import logging
import os
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from judgeforge.core.config import ReadConfig, RunConfig
from judgeforge.core.errors import InputError, JudgeforgeError
from judgeforge.core.files import fingerprint, read_json, write_json
from judgeforge.core.folders import locked
from judgeforge.core.record import RECORD_FILE
from judgeforge.core.sources import record_of
from judgeforge.core.verdict import Mode
from judgeforge.data_prep.prepare import prepare
from judgeforge.data_prep.prepared import MANIFEST, Prepared, open_prepared, split_path
from judgeforge.data_prep.table import Table
from judgeforge.evaluation.evaluate import METRICS_FILE, evaluate
from judgeforge.judge import Judge

logger = logging.getLogger(__name__)

DEMO_CONFIG = Path(str(files("judgeforge") / "demo.yaml"))


def run(config: RunConfig, *, overwrite: bool = False) -> dict[str, Any]:
    """Run a recipe into `config.out`. `overwrite` lets changed settings replace trained judges."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("`run` is one process. Launch train/sft.py and train/grpo.py in several.")
    with locked(config.out):
        return _stages(config, overwrite)


def _stages(config: RunConfig, overwrite: bool) -> dict[str, Any]:
    out = config.out
    sources = [Path(name) for name in (config.ratings, *config.prepare.criteria)]
    inputs = {
        "ratings": config.ratings,
        "files": fingerprint(*(path for path in sources if path.is_file())),
        "settings": config.prepare.model_dump(mode="json"),
    }
    judge, folder = out / "sft", out / "data"

    def prepare_anew() -> None:
        # Beside new splits, the old judge would be tested on what it was trained on.
        if not overwrite and ((judge / RECORD_FILE).exists() or any(judge.glob("checkpoint-*"))):
            raise InputError(
                f"{judge} was trained on other ratings or prepare settings. "
                "Choose another `out`, or use --overwrite."
            )
        teacher = prepare(config.ratings, folder, config.prepare)["teacher"]
        if teacher and teacher.get("error"):
            raise JudgeforgeError("Some requests to the teacher failed. Run again to retry them.")

    manifest = _once(folder / MANIFEST, inputs, prepare_anew)

    from judgeforge.backends.isolation import releasing_gpu
    from judgeforge.train import train_grpo, train_sft
    from judgeforge.train.grpo import check_grpo_fits, why_no_grpo

    if config.grpo and not (judge / RECORD_FILE).exists():
        releasing_gpu(check_grpo_fits, folder, config.model, out / "grpo", config.grpo)
    stages = {
        "sft": releasing_gpu(
            train_sft, folder, config.model, judge, config.sft, overwrite=overwrite
        )
    }
    reason = why_no_grpo(record_of(str(judge))) if config.grpo else "the config leaves it out"
    if reason:
        logger.info("GRPO is skipped for this judge: %s.", reason)
        stages["grpo"] = {"skipped": reason}
    else:
        stages["grpo"] = releasing_gpu(
            train_grpo, folder, judge, out / "grpo", config.grpo, overwrite=overwrite
        )
        judge = out / "grpo"

    judges = {"base": config.model} if config.eval.with_base else {}
    judges["trained"] = str(judge)
    data, results = open_prepared(folder), []
    for name, source in judges.items():
        results += releasing_gpu(_evaluate, name, source, data, config)
    summary = {"judge": str(judge), "prepare": manifest, **stages, "eval": results}
    write_json(out / "summary.json", summary)
    return summary


def _evaluate(name: str, source: str, data: Prepared, config: RunConfig) -> list[dict[str, Any]]:
    settings, record = config.eval, record_of(source)
    modes: list[Mode] = [mode for mode in settings.modes if mode in (*record.modes, "fast")]

    @cache
    def judge() -> Judge:
        template = data.template if record.is_plain else None
        return Judge.load(
            source,
            backend=settings.backend,
            template=template,
            max_new_tokens=settings.max_new_tokens,
        )

    def on(split: str, mode: Mode) -> dict[str, Any]:
        path, folder = (
            split_path(data.folder, split),
            config.out / "eval" / f"{name}-{split}-{mode}",
        )
        files = [file for file in (path, Path(source, RECORD_FILE)) if file.is_file()]
        inputs = {
            "judge": source,
            "files": fingerprint(*files),
            "settings": settings.model_dump(mode="json", exclude={"modes", "with_base"}),
        }
        table = Table(path, ReadConfig(limit=settings.limit))
        metrics = _once(
            folder / METRICS_FILE, inputs, lambda: evaluate(judge(), table, folder, mode)
        )
        return {"judge": name, "split": split, **metrics}

    splits = [split for split in ("test", "ood") if data.has(split)]
    return [on(split, mode) for mode in modes or [record.mode_for(None)] for split in splits]


def _once(result: Path, inputs: dict[str, Any], work: Callable[[], object]) -> dict[str, Any]:
    """The contents of `result`, which `work` writes unless it already has from these inputs."""
    stamp = result.with_name("inputs.json")

    def current() -> dict[str, Any]:
        return {**inputs, "result": fingerprint(result)}

    if result.is_file() and stamp.is_file() and read_json(stamp) == current():
        logger.info("%s is already done.", result.parent)
    else:
        work()
        write_json(stamp, current())
    return dict(read_json(result))
