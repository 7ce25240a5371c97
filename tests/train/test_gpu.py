"""What only a GPU runs: FlexAttention's backward pass, CUDA graphs, and a process a stage."""

import copy

import pytest
import torch
from support.rows import ROOT, cli_json
from support.trees import (
    SHARING,
    gradients,
    plain_loss,
    row_of,
    samples,
    with_a_long_trunk,
    with_lora,
)

from judgeforge.backends import compiled_scoring
from judgeforge.core.tokens import as_tokens
from judgeforge.train.lora import fuse_lora
from judgeforge.train.sft.loss import row_loss
from judgeforge.trees import cuda_graphs
from judgeforge.trees.compiling import compile_layers
from judgeforge.trees.generation import generate
from judgeforge.trees.kernel_choice import choose_kernel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_compiled_scoring_passes_its_check(monkeypatch, caplog):
    monkeypatch.setattr(compiled_scoring, "SECONDS_BEFORE_COMPILING", 0)
    monkeypatch.setattr(compiled_scoring, "SHORTEST_TRIAL", 0)
    caplog.set_level("INFO", "judgeforge")
    model, row = with_lora("qwen3").merge_and_unload().cuda(), row_of(with_a_long_trunk(samples()))
    scoring = compiled_scoring.CompiledScoring(model, choose_kernel(model))
    with torch.no_grad():
        torch.testing.assert_close(scoring.read(row), scoring.read(row), atol=1e-3, rtol=0)
    assert scoring.is_compiled or "no faster" in caplog.text


@pytest.mark.parametrize("architecture", SHARING)
def test_a_compiled_trees_loss_and_gradients_equal_the_flat_ones_on_a_cpu(architecture):
    torch.compiler.reset()
    plain = with_lora(architecture)
    model = copy.deepcopy(plain).cuda()
    fuse_lora(model)
    kernel = choose_kernel(model, training=True)
    assert kernel == ("sdpa" if architecture == "qwen3.5" else "flex")
    assert compile_layers(model, kernel)
    for checkpointing, rated in enumerate([samples(0), with_a_long_trunk(samples(1))]):
        if checkpointing:
            model.train().gradient_checkpointing_enable()
        expected = plain_loss(plain, rated)
        actual = row_loss(model, row_of(rated), kernel)
        assert actual.item() == pytest.approx(expected.item(), rel=1e-4)
        wanted, got = gradients(plain, expected), gradients(model, actual).cpu()
        assert (got - wanted).norm() / wanted.norm() < 1e-3


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen3-sliding"])
def test_replayed_generation_equals_generating_alone(architecture, monkeypatch):
    monkeypatch.setattr("judgeforge.trees.generation.STRETCH", 5)
    plain = with_lora(architecture)
    model = copy.deepcopy(plain).cuda()
    fuse_lora(model)
    prompts = [tokens[:start] for tokens, start, _ in samples()[::3]]
    limits = [4 + 2 * index for index in range(len(prompts))]
    expected = [
        plain.generate(input_ids=torch.tensor([prompt]), max_new_tokens=limit)[0].tolist()
        for prompt, limit in zip(prompts, limits, strict=True)
    ]
    kernel = choose_kernel(model)
    actual = generate(model, list(map(as_tokens, prompts)), kernel, limits=limits, stop=[2])
    assert [p + c for p, c in zip(prompts, actual, strict=True)] == expected
    assert model.get_base_model() in cuda_graphs._last_graphs


def test_the_whole_pipeline_learns_with_each_stage_in_its_own_process(base, tmp_path):
    summary = cli_json(
        *("run", ROOT / "configs" / "demo_cpu.yaml", f"model={base}", f"out={tmp_path}"),
        *("sft.learning_rate=0.01", "sft.think_weight=1", "sft.max_steps=300", "grpo.max_steps=3"),
        *("eval.with_base=false", "eval.limit=48", "grpo.use_vllm=false", "eval.backend=local"),
    )
    assert summary["sft"]["attention"] == "flex"
    assert summary["grpo"]["steps"] == 3
    fast = next(result for result in summary["eval"] if result["mode"] == "fast")
    assert fast["within_criterion_spearman"] > 0.5
