import math
import re

import pytest
import torch
from bitsandbytes.functional import dequantize_4bit
from datasets import Dataset, load_dataset
from peft import LoraConfig
from safetensors.torch import load_file
from scipy.special import logit
from support.rows import USEFUL, cli, cli_json, read_jsonl, row, write_jsonl
from support.tiny import save_base, tiny_model, tiny_tokenizer
from support.training import Killed, adapter, killed_at_step
from support.trees import gradients, plain_loss, row_of, samples
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import Qwen3_5Config, Qwen3_5ForConditionalGeneration
from trl import SFTConfig, SFTTrainer

from judgeforge import Case, Criterion, InputError, Judge
from judgeforge.backends.probes import check_probes
from judgeforge.core.config import SftConfig
from judgeforge.core.rating import Rating, Vote
from judgeforge.data_prep.prepared import open_prepared
from judgeforge.train import train_sft
from judgeforge.train.module_walks import clip_gradients, skip_module_walks
from judgeforge.train.sft.branches import BranchMaker
from judgeforge.train.sft.loss import row_loss
from judgeforge.train.sft.trainer import TreeSftTrainer
from judgeforge.train.trainee import find_trainee
from judgeforge.trees.packing import lay_out


def settings(**changes):
    return SftConfig(**{"precision": "float32", "row_tokens": 384, "learning_rate": 0.01} | changes)


def logged(folder, name):
    (events,) = folder.glob("runs/*")
    return [event.value for event in EventAccumulator(str(events)).Reload().Scalars(name)]


def test_training_teaches_the_criteria(trained, base, data, tmp_path):
    before, after = (
        cli_json("eval", model, data / "test.parquet", "--out", tmp_path, "--mode", "fast")
        for model in (base, trained)
    )
    assert after["within_criterion_spearman"] > max(0.4, before["within_criterion_spearman"] + 0.2)


def test_a_stock_trainer_accepts_the_chat_samples(base, data, tmp_path):
    samples = load_dataset(
        "json", data_files=str(data / "sft.jsonl"), split="train", cache_dir=tmp_path
    )
    config = SFTConfig(tmp_path, max_steps=1, use_cpu=True, bf16=False, save_strategy="no")
    trainer = SFTTrainer(str(base), config, train_dataset=samples.select(range(8)))
    supervised = [token for token in trainer.train_dataset[0]["labels"] if token != -100]
    reply = samples[0]["completion"][0]["content"]
    assert trainer.processing_class.decode(supervised).startswith(reply + "<|im_end|>")
    assert trainer.train().global_step == 1


@pytest.mark.slow
def test_lean_steps_train_the_weights_that_a_stock_trainer_does(base, tmp_path):
    """Dropout shows the mode, and a plain descent with a low ceiling shows the clipping."""

    class Lean(SFTTrainer):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            skip_module_walks(self.model)

        def _clip_grad_norm(self, model):
            return clip_gradients(self)

    def trained_by(kind):
        config = SFTConfig(
            tmp_path,
            **{"max_steps": 3, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 2},
            **{"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0.1},
            **{"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "no"},
            **{"use_cpu": True, "bf16": False},
        )
        texts = Dataset.from_dict({"text": [f"Hello {n}, " * (n + 1) for n in range(8)]})
        torch.manual_seed(0)
        lora = LoraConfig(target_modules="all-linear", lora_dropout=0.3, task_type="CAUSAL_LM")
        trainer = kind(str(base), config, train_dataset=texts, eval_dataset=texts, peft_config=lora)
        trainer.train()
        logs = trainer.state.log_history
        weights = [p for p in trainer.model.parameters() if p.requires_grad]
        return weights, [entry["eval_loss"] for entry in logs if "eval_loss" in entry]

    expected = trained_by(SFTTrainer)
    assert len(set(expected[1])) == 3
    torch.testing.assert_close(trained_by(Lean), expected, atol=1e-6, rtol=0)


@pytest.mark.slow
def test_one_step_is_the_same_shared_flat_or_accumulated(base, tmp_path, monkeypatch):
    """With all of the data in one step, how it is cut into rows must not matter."""
    rows = [row(f"Task {n % 2}", f"Hello {n}", (n % 3, 1), comment="It has " * n) for n in range(6)]
    source = write_jsonl(tmp_path / "r.jsonl", rows)
    cli_json("prepare", source, "--out", tmp_path / "d", "test_share=0", "validation_share=0")
    gradients = []

    def record(self, model):
        gradients.append(
            torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])
        )

    monkeypatch.setattr(TreeSftTrainer, "_clip_grad_norm", record)
    for name, changes in {
        "one row": {"row_tokens": 4096},
        "many rows": {"row_tokens": 150},
        "flat": {"share_prefixes": False},
        "checkpointed": {"activation_checkpointing": True},
    }.items():
        config = settings(max_steps=1, batch_tokens=8192, rank_weight=0, **changes)
        assert train_sft(tmp_path / "d", base, tmp_path / name, config)["ratings_seen"] == 6
    for other in gradients[1:]:
        assert (other - gradients[0]).norm() < 1e-4 * gradients[0].norm()


@pytest.mark.slow
def test_minutes_become_steps_and_the_schedule_completes(base, data, tmp_path):
    config = settings(max_minutes=0.1, report_to="tensorboard")
    result = train_sft(data, base, tmp_path, config)
    assert result["train_seconds"] < 12
    rates = logged(tmp_path, "train/learning_rate")
    assert max(rates) > 0.005
    assert 0 < rates[-1] < 3 * 0.01 / result["steps"]


@pytest.mark.slow
def test_the_best_checkpoint_by_validation_is_kept(base, data, tmp_path, monkeypatch):
    losses, weights = iter([3.0, 1.0, 2.0, 2.5]), []

    def evaluate(self, *arguments, **keywords):
        weights.append(
            self.model.base_model.model.model.layers[0].mlp.up_proj.lora_B.default.weight.clone()
        )
        self.control.should_evaluate = False
        return {"eval_loss": next(losses)}

    monkeypatch.setattr(TreeSftTrainer, "evaluate", evaluate)
    result = train_sft(data, base, tmp_path, settings(max_steps=8))
    assert (result["best_step"], result["validation_loss"]) == (4, 1.0)
    saved = load_file(tmp_path / "adapter_model.safetensors")
    assert torch.equal(
        saved["base_model.model.model.layers.0.mlp.up_proj.lora_B.weight"], weights[1]
    )
    assert not list(tmp_path.rglob("checkpoint-*"))


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_judge(base, data, tmp_path):
    config = settings(max_steps=12, checkpoint_minutes=0)
    whole = train_sft(data, base, tmp_path / "whole", config)
    with killed_at_step(8), pytest.raises(Killed):
        train_sft(data, base, tmp_path / "resumed", config)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        train_sft(data, base, tmp_path / "resumed", settings(max_steps=12, seed=1))
    with killed_at_step(3):  # would fire if the run began again
        resumed = train_sft(data, base, tmp_path / "resumed", config)
    torch.testing.assert_close(adapter(tmp_path / "resumed"), adapter(tmp_path / "whole"))
    assert resumed["ratings_seen"] == whole["ratings_seen"]
    assert resumed["validation_loss"] == pytest.approx(whole["validation_loss"])


@pytest.mark.slow
def test_a_finished_judge_is_kept_unless_replacing_it_is_asked_for(base, data, tmp_path):
    command = ("sft", data, "--model", base, "--out", tmp_path, "--max-steps")
    first = cli_json(*command, 1)
    (tmp_path / "notes.txt").write_text("mine")
    assert cli_json(*command, 1) == first
    refused = cli(*command, 2)
    assert refused.exit_code == 2
    assert "other settings (max_steps)" in refused.stderr
    assert cli_json(*command, 2, "--overwrite")["steps"] == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_no_rows_left_is_an_error(base, data, tmp_path):
    result = cli("sft", data, "--model", base, "--out", tmp_path, "max_length=16")
    assert result.exit_code == 2
    assert "No rating fits in 16 tokens" in result.stderr


@pytest.fixture
def uncommented(tmp_path):
    source = write_jsonl(tmp_path / "r.jsonl", [row(f"Task {n}", votes=(n % 3,)) for n in range(9)])
    cli_json("prepare", source, "--out", tmp_path / "uncommented")
    return tmp_path / "uncommented"


def test_ratings_without_comments_make_a_fast_only_judge(base, uncommented, tmp_path):
    assert train_sft(uncommented, base, tmp_path / "j", settings(max_steps=1))["modes"] == ["fast"]
    with pytest.raises(InputError, match="only a fast mode"):
        Judge.load(tmp_path / "j", backend="local").score("a", "b", mode="think")
    result = cli("grpo", uncommented, "--judge", tmp_path / "j", "--out", tmp_path / "g")
    assert result.exit_code == 2
    assert "fast only" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("form", ["adapter", "merged", "released"])
def test_training_goes_on_from_an_existing_judge(
    trained, judge, cases, uncommented, tmp_path, form
):
    start = trained
    if form != "adapter":
        start = tmp_path / "Pollux-4B-Judge"
        cli_json("export", trained, "--out", start)
    if form == "released":  # known by its name alone, as the released judges are
        (start / "judge.json").unlink()
    train_sft(uncommented, start, tmp_path / "j", settings(max_steps=1, learning_rate=1e-8))
    continued = Judge.load(tmp_path / "j", backend="local")
    assert continued.record.modes == ("fast", "think")
    assert continued.record.template == ("pollux" if form == "released" else "compact")
    assert continued.criteria == ([] if form == "released" else judge.criteria) + [USEFUL]
    before = Judge.load(start, backend="local").uncalibrated().score_many(cases, mode="fast")
    after = continued.uncalibrated().score_many(cases)
    assert [v.expected for v in after] == pytest.approx([v.expected for v in before], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "template", "changes", "attention"),
    [
        ("qwen3.5", "qwen3_5_think", {}, "sdpa"),
        ("lfm2", "smollm2", {}, "flat"),
        ("llama", "smollm2", {"precision": "bfloat16"}, "matmul"),
        ("qwen3", "qwen3", {"qlora": True}, "sdpa"),
    ],
)
def test_other_models_and_precisions_train_and_score(
    data, cases, tmp_path, architecture, template, changes, attention
):
    base = save_base(tmp_path / "base", architecture, template)
    result = train_sft(data, base, tmp_path / "j", settings(max_steps=20, **changes))
    assert result["attention"] == attention
    judge = Judge.load(tmp_path / "j", backend="local")
    assert judge.score_many(cases)[0].status == "ok"
    assert check_probes(judge._runner.backend, judge._runner.renderer) < 0.05


def test_qloras_gradients_are_those_of_its_weights_at_full_width(base, tmp_path):
    trainee = find_trainee(str(base), settings())
    model, plain = trainee.load(qlora=True), trainee.load()
    kernel = trainee.kernel_for(model)
    for name, weight in model.named_parameters():
        state = getattr(weight, "quant_state", None)
        plain.get_parameter(name).data = dequantize_4bit(weight, state) if state else weight.data
    expected = gradients(plain, plain_loss(plain, samples()))
    actual = gradients(model, row_loss(model.train(), row_of(samples()), kernel))
    assert (actual - expected).norm() / expected.norm() < 1e-3


@pytest.mark.slow
def test_a_rubrics_first_judge_is_served_the_prompt_that_it_learnt(base, tmp_path):
    options = ("--limit", 96, "--template", "rubrics_first")
    cli_json("prepare", "judgeforge:demo", "--out", tmp_path / "d", *options)
    train_sft(tmp_path / "d", base, tmp_path / "j", settings(max_steps=1, answer_gate=False))
    case = open_prepared(tmp_path / "d").ratings("train")[0].case
    served = Judge.load(tmp_path / "j", backend="local")._runner.renderer.prompter.message(case)
    assert served == read_jsonl(tmp_path / "d" / "sft.jsonl")[0]["prompt"][0]["content"]


@pytest.mark.parametrize("share", [True, False])
def test_the_ranking_term_is_logistic_in_the_log_odds_of_expected(trained, judge, share):
    tone = Criterion("Tone", {1: "Cold.", 2: "Warm."})
    votes = {"Hello!": (2,), "No.": (0, 1), "Thanks.": (0, 1)}
    ratings = [Rating(Case("Ask.", a, USEFUL), tuple(map(Vote, v))) for a, v in votes.items()]
    verdicts = judge.uncalibrated().score_many([rating.case for rating in ratings])
    best, *others = (logit(verdict.expected / 2) for verdict in verdicts)
    alone = Rating(Case("Ask.", "Hello!", tone), (Vote(1, "Cold."),))
    backend, renderer = judge._runner.backend, judge._runner.renderer
    tree = lay_out(BranchMaker(renderer, 1000, 1).tree([*ratings, alone]), share)
    with torch.no_grad():
        kernel = backend.kernel if share else None
        plain, ranked = (row_loss(backend.model, tree, kernel, weight) for weight in (0, 3))
    expected = 3 * sum(math.log1p(math.exp(other - best)) for other in others)
    assert (ranked - plain).item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_a_qwen3_5_adapter_names_its_layers_as_the_whole_checkpoint_does(data, tmp_path):
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = Qwen3_5Config(text_config=tiny_model("qwen3.5").config.to_dict(), vision_config=vision)
    Qwen3_5ForConditionalGeneration(config).save_pretrained(tmp_path / "base")
    tiny_tokenizer("qwen3_5_think").save_pretrained(tmp_path / "base")
    train_sft(data, tmp_path / "base", tmp_path / "j", settings(max_steps=3))

    layers = set(load_file(tmp_path / "base" / "model.safetensors"))
    adapted = load_file(tmp_path / "j" / "adapter_model.safetensors")
    assert {re.sub(r"^base_model\.model\.|lora_[AB]\.", "", key) for key in adapted} <= layers
    judge = Judge.load(tmp_path / "j", backend="local")
    assert check_probes(judge._runner.backend, judge._runner.renderer) < 0.001
