import copy
import math
import random
from statistics import fmean
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from support.rows import QUICK, USEFUL, cli, cli_json
from support.training import Killed, adapter, killed_at_step
from trl.generation.vllm_generation import VLLMGeneration

from judgeforge import Case, Judge, JudgeforgeError, Verdict
from judgeforge.core.config import GrpoConfig
from judgeforge.core.rating import Rating, Vote
from judgeforge.core.sources import record_of
from judgeforge.data_prep.prepared import open_prepared
from judgeforge.rewards import think_then_score
from judgeforge.train import memory, train_grpo
from judgeforge.train.grpo import plan, validation
from judgeforge.train.grpo import trainer as grpo
from judgeforge.train.grpo.trainer import JudgeGrpoTrainer, hardest
from judgeforge.train.sft.fake_answers import GateExamples
from judgeforge.train.trainee import find_trainee


def settings(**changes):
    small = {"prompts_per_step": 2, "generations": 4, "max_new_tokens": 24, "learning_rate": 1e-3}
    return GrpoConfig(
        **small | {"validations": 0, "precision": "float32", "use_vllm": False} | changes
    )


@pytest.fixture
def logs(monkeypatch):
    """What the trainer logs at each step."""
    history, log = [], JudgeGrpoTrainer.log

    def record(self, values, *arguments):
        log(self, values, *arguments)
        if "reward" in self.state.log_history[-1]:
            history.append(self.state.log_history[-1])

    monkeypatch.setattr(JudgeGrpoTrainer, "log", record)
    return history


def rewarding(monkeypatch, pattern):
    def think_then_score(completions, **ignored):
        return [pattern[index % len(pattern)] for index in range(len(completions))]

    monkeypatch.setattr(grpo, "think_then_score", think_then_score)


def test_one_step_changes_the_saved_adapter(trained, data, tmp_path, monkeypatch, cases):
    rewarding(monkeypatch, [0.0, 1.0])
    train_grpo(data, trained, tmp_path, settings(max_steps=1, temperature=1.5))
    moved = (adapter(tmp_path) - adapter(trained)).abs().max().item()
    assert moved == pytest.approx(1e-3, rel=0.05)  # Adam's first step, from the SFT adapter
    assert (
        Judge.load(tmp_path, backend="local").score_many(cases[:1], mode="think")[0].status == "ok"
    )


@pytest.mark.slow
def test_fast_mode_and_the_gate_go_on_learning_where_the_reward_teaches_nothing(
    base, data, tmp_path, monkeypatch
):
    rated = open_prepared(data).ratings("test")
    gate_examples = list(GateExamples(rated)(rated, seed=0))

    def log_likelihood(folder, ratings):
        judge = Judge.load(folder, backend="local").uncalibrated()
        verdicts = judge.score_many([rating.case for rating in ratings], mode="fast")
        right = (v.probabilities[r.majority] for v, r in zip(verdicts, ratings, strict=True))
        return fmean(map(math.log, right))

    rewarding(monkeypatch, [0.5])
    cli_json("sft", data, "--model", base, "--out", tmp_path / "sft", "--max-steps", 1, *QUICK)
    config = settings(max_steps=12, max_new_tokens=2, learning_rate=0.01, prompts_per_step=4)
    result = train_grpo(data, tmp_path / "sft", tmp_path / "grpo", config)
    assert result.flat_groups == 1
    for ratings in (rated, gate_examples):
        before, after = (log_likelihood(tmp_path / name, ratings) for name in ("sft", "grpo"))
        assert after > before + 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("split", "is_refitted"), [("validation", True), ("test", False)])
def test_a_calibration_is_fitted_again_unless_it_is_to_other_raters(
    trained, data, tmp_path, split, is_refitted
):
    parent, child = tmp_path / "parent", tmp_path / "child"
    cli_json("calibrate", trained, data / f"{split}.parquet", "--out", parent, "--mode", "fast")
    train_grpo(data, parent, child, settings(max_steps=1))
    old, new = (record_of(str(folder)).calibration["fast"] for folder in (parent, child))
    assert (new.criteria != old.criteria) == is_refitted
    assert new.instructions == old.instructions


@pytest.mark.slow
def test_the_command_rewards_real_completions_for_the_peoples_score(trained, data, tmp_path):
    small = ("generations=4", "max_new_tokens=24", "validation_ratings=999", "precision=float32")
    result = cli_json("grpo", data, "--judge", trained, "--out", tmp_path, "--max-steps", 3, *small)
    assert (result["steps"], result["ratings_seen"]) == (3, 12)
    assert -1 < result["mean_reward"] <= 1
    assert [check["step"] for check in result["validation"]][:2] == [0, 1]
    scored = Judge.load(trained, backend="local", max_new_tokens=24)
    ratings = open_prepared(data).ratings("validation")
    texts = [v.raw for v in scored.score_many([r.case for r in ratings], mode="think")]
    tops = [rating.case.criterion.levels[-1] for rating in ratings]
    rewards = think_then_score(texts, [rating.mean for rating in ratings], tops)
    assert result["validation"][0]["reward"] == pytest.approx(sum(rewards) / len(rewards))


@pytest.mark.slow
def test_kl_is_to_the_sft_judge_also_after_a_resume(trained, data, tmp_path, monkeypatch, logs):
    rewarding(monkeypatch, [0.0, 1.0])
    config = settings(max_steps=4, beta=0.1, checkpoint_minutes=0, temperature=1.5)
    train_grpo(data, trained, tmp_path / "whole", config)
    whole = [log["kl"] for log in logs]
    assert whole[0] == pytest.approx(0, abs=1e-7)
    assert min(whole[1:]) > 1e-5

    logs.clear()
    with killed_at_step(3), pytest.raises(Killed):
        train_grpo(data, trained, tmp_path / "resumed", config)
    train_grpo(data, trained, tmp_path / "resumed", config)
    assert [log["kl"] for log in logs] == pytest.approx(whole, rel=1e-3, abs=1e-7)
    torch.testing.assert_close(adapter(tmp_path / "resumed"), adapter(tmp_path / "whole"))


def test_flat_groups_in_a_varied_batch_are_shown_and_stop_the_run(
    trained, data, tmp_path, monkeypatch, logs
):
    rewarding(monkeypatch, [1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
    result = train_grpo(data, trained, tmp_path, settings(max_steps=50, generations=3, patience=2))
    assert [log["flat_groups"] for log in logs] == [1, 1]
    assert logs[0]["reward_std"] > 0
    assert (result["steps"], result["flat_groups"]) == (2, 1)
    assert "earned the same reward" in result["stopped"]


def test_a_judge_that_never_answers_is_an_error_that_says_why(trained, data, tmp_path):
    with pytest.raises(JudgeforgeError, match=r"cannot learn.*max_new_tokens"):
        train_grpo(data, trained, tmp_path, settings(max_steps=9, max_new_tokens=2, patience=2))
    assert not (tmp_path / "judge.json").exists()


def test_top_p_is_refused(trained, data, tmp_path):
    result = cli("grpo", data, "--judge", trained, "--out", tmp_path, "top_p=0.75")
    assert result.exit_code == 2
    assert "'top_p' is not a setting" in result.stderr


def test_syncing_to_vllm_200_times_in_bfloat16_leaves_the_base_alone(trained, tmp_path):
    model = find_trainee(str(trained), settings(precision="bfloat16")).load()
    before = copy.deepcopy(model.state_dict())
    sync = VLLMGeneration.__new__(VLLMGeneration)  # TRL's own merging, without an engine
    sync.model, sync._dist = model, mock.MagicMock(is_fsdp=False)
    for _ in range(200):
        sent = dict(sync._iter_named_params())
    name = "model.layers.0.mlp.up_proj"
    assert not torch.equal(
        sent[f"{name}.weight"], before[f"base_model.model.{name}.base_layer.weight"]
    )
    assert all(torch.equal(weight, before[key]) for key, weight in model.state_dict().items())


def test_samples_go_to_the_ratings_that_the_judge_gets_wrong():
    chance = random.Random(0)
    wrong = [chance.random() < 0.2 for _ in range(400)]
    ratings = [Rating(Case("", "", USEFUL), (Vote(0 if miss else 2),)) for miss in wrong]
    verdicts = [Verdict("ok", 2, 1.96, {0: 0.02, 1: 0.0, 2: 0.98})] * 400
    chosen = hardest(ratings, verdicts, 40, [0])
    assert len(set(map(id, chosen))) == 40
    assert sum(rating.mean == 0 for rating in chosen) >= 32


@pytest.mark.slow
def test_harder_prompts_earn_less_and_minutes_bound_validation_too(trained, data, tmp_path):
    easy, hard = (
        train_grpo(
            data,
            trained,
            tmp_path / str(n),
            settings(max_steps=12, candidates=n, learning_rate=1e-9),
        )
        for n in (1, 16)
    )
    assert hard["mean_reward"] < easy["mean_reward"] - 0.05
    rushed = train_grpo(data, trained, tmp_path / "m", settings(max_minutes=0.001, validations=4))
    assert (rushed["steps"], rushed["validation_ratings"]) == (1, 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rewards", "fast_errors", "steps", "kept"),
    [
        ([0.5, 0.7, 0.6, 0.65], [0.3] * 4, 3, 1),
        ([0.5, 0.4, 0.6, 0.5, 0.7, 0.7], [0.3] * 6, 5, 5),
        ([0.5, 0.6, 0.9, 0.9], [0.3, 0.3, 0.4, 0.4], 3, 1),
        ([0.5, 0.4, 0.3], [0.3] * 3, 2, 0),
    ],
)
@pytest.mark.parametrize("killed", [False, True])
def test_a_fall_in_validation_stops_the_run_and_the_best_that_spares_fast_mode_is_kept(
    trained, data, tmp_path, monkeypatch, rewards, fast_errors, steps, kept, killed
):
    rewarding(monkeypatch, [0.0, 1.0])
    weights = {}

    def measure(self, step):
        layer = self.loaded.model.base_model.model.model.layers[0].mlp.up_proj
        weights[step] = layer.lora_B.default.weight.clone()
        return validation.ValidationResult(step, rewards[step], fast_errors[step])

    monkeypatch.setattr(validation.Validator, "_measure", measure)
    config = settings(max_steps=5, validations=5, temperature=1.5)
    if killed:
        with killed_at_step(2), pytest.raises(Killed):
            train_grpo(data, trained, tmp_path, config)
    result = train_grpo(data, trained, tmp_path, config)
    assert (result["steps"], result["best_step"]) == (steps, kept)
    assert bool(result["stopped"]) == (steps < 5)
    saved = load_file(tmp_path / "adapter_model.safetensors")
    name = "base_model.model.model.layers.0.mlp.up_proj.lora_B.weight"
    assert [step for step, w in weights.items() if torch.equal(saved[name], w)] == [kept]


@pytest.mark.slow
def test_a_resumed_run_does_not_time_its_validation_again(trained, data, tmp_path, monkeypatch):
    rewarding(monkeypatch, [0.0, 1.0])
    measured = []

    def measure(self, step):
        measured.append(step)
        return validation.ValidationResult(step, 0.5, 0.3)

    monkeypatch.setattr(validation.Validator, "_measure", measure)
    config = settings(max_steps=2, max_minutes=60, validations=2)
    with killed_at_step(2), pytest.raises(Killed):
        train_grpo(data, trained, tmp_path, config)
    assert measured == [0, 0, 1]  # the timing, the judge before training, and the first step
    result = train_grpo(data, trained, tmp_path, config)
    assert measured == [0, 0, 1, 2]
    stored = train_grpo(data, trained, tmp_path, config)
    assert [check.step for check in stored.validation] == [0, 1, 2]
    assert dict(stored) == dict(result)


def test_the_early_check_reads_every_prompt_only_if_the_longest_allowed_would_not_fit(
    base, data, monkeypatch
):
    config, trainee = settings(max_length=10**6), find_trainee(str(base), settings())
    read_all = mock.Mock(wraps=plan.training_prompts)
    monkeypatch.setattr(plan, "training_prompts", read_all)
    monkeypatch.setattr(memory, "free_bytes", lambda device: 2**40)
    plan.check_grpo_fits(data, str(base), config)
    assert not read_all.called

    tight = trainee.footprint().needed(trainee.max_length - 1, checkpointing=True)
    monkeypatch.setattr(memory, "free_bytes", lambda device: tight)
    plan.check_grpo_fits(data, str(base), config)
    assert read_all.called

    monkeypatch.setattr(memory, "free_bytes", lambda device: 2**20)
    with pytest.raises(JudgeforgeError, match="GB that are free"):
        plan.check_grpo_fits(data, str(base), config)
