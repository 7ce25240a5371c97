import pytest
import torch
from support.rows import cli
from transformers import Qwen3Config

from judgeforge import InputError
from judgeforge.train import memory

GB = 2**30
CUDA = torch.device("cuda")
QWEN3_4B = Qwen3Config(
    hidden_size=2560,
    intermediate_size=9728,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    head_dim=128,
    vocab_size=151936,
    tie_word_embeddings=True,
)
USE = memory.footprint(QWEN3_4B, torch.bfloat16, CUDA, 16)


def plan(gigabytes, longest=4096, use=USE):
    return memory.plan_rows(use, int(gigabytes * GB), 8192, longest, None, "a remedy")


def test_the_weights_are_those_of_the_published_model():
    assert USE.weights == pytest.approx(2 * 4.02e9, rel=0.01)


def test_row_length_and_checkpointing_follow_the_free_memory():
    assert plan(79) == (8192, False)
    assert plan(23) == (8192, True)
    assert 4096 <= plan(14.5)[0] <= 8192
    assert 4096 < plan(13)[0] < 8192


def test_a_run_that_cannot_fit_says_what_to_change_and_qlora_fits():
    with pytest.raises(InputError, match=r"needs about 1\d\.\d GB.*a remedy"):
        plan(9)
    assert plan(9, use=memory.footprint(QWEN3_4B, torch.bfloat16, CUDA, 16, qlora=True))[0] >= 4096


def test_a_group_of_the_4b_recipe_is_planned_beside_vllm_on_24_gb():
    from support.rows import ROOT

    from judgeforge.core.config import load_config

    config = load_config(ROOT / "configs" / "pollux_4b.yaml").grpo
    taken = memory.vllm_bytes(QWEN3_4B, USE, 22 * GB, config.max_length)
    assert taken > USE.weights + GB
    group = config.max_length + (config.generations - 1) * config.max_new_tokens
    assert plan(21.7 - taken / GB, longest=group)[1] is True


def test_the_refusal_comes_before_the_model_loads(base, data, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 2**20)
    monkeypatch.setattr("judgeforge.train.trainee.load_model", None)
    result = cli("sft", data, "--model", base, "--out", tmp_path)
    assert result.exit_code == 2
    assert "sft.max_length, or sft.qlora=true" in result.stderr
