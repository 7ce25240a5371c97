"""Each fast path against the plain one: one sample at a time, through transformers' own code."""

import copy
from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
import torch
from support.tiny import tiny_model
from support.trees import (
    SHARING,
    gradients,
    plain_loss,
    row_of,
    samples,
    with_a_long_trunk,
    with_lora,
)
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.attention.flex_attention import create_block_mask

from judgeforge.backends.cpu import tune_for_inference
from judgeforge.core.tokens import as_tokens
from judgeforge.train.lora import fuse_lora
from judgeforge.train.sft.loss import row_loss
from judgeforge.trees import attention, compiling, flex_attention, generation, lm_head, onednn
from judgeforge.trees.compiling import compile_layers
from judgeforge.trees.forward import read_row
from judgeforge.trees.generation import generate
from judgeforge.trees.kernel_choice import choose_kernel
from judgeforge.trees.packing import continuation, lay_out
from judgeforge.trees.streaming import Trunk


def assert_equals_plain(plain, model, kernel):
    expected, actual = plain_loss(plain, samples()), row_loss(model, row_of(samples()), kernel)
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    wanted, got = gradients(plain, expected), gradients(model, actual)
    assert wanted.norm() > 0
    assert (got - wanted).norm() / wanted.norm() < 1e-4


def ready(model):
    model = copy.deepcopy(model)
    fuse_lora(model)
    assert choose_kernel(model, training=True) == "sdpa"
    return model


@pytest.mark.parametrize("architecture", SHARING)
@pytest.mark.parametrize("kernel", ["sdpa", "matmul", None])
def test_a_trees_loss_and_lora_gradients_equal_the_flat_ones(architecture, kernel):
    plain = with_lora(architecture)
    assert_equals_plain(plain, ready(plain), kernel)


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3.5"])
def test_they_do_with_every_way_of_saving_memory(architecture, monkeypatch):
    monkeypatch.setattr(lm_head, "LOGITS_AT_ONCE", 768 * 7)
    monkeypatch.setattr(attention, "KEPT_KEYS", 0)
    plain = with_lora(architecture)
    model = ready(plain).train()
    model.activation_checkpointing_enable()
    assert_equals_plain(plain, model, "matmul")


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["q_proj", "v_proj", "up_proj"]},
        {"rank_pattern": {"k_proj": 2, "up_proj": 7}, "alpha_pattern": {"q_proj": 3}},
        {"target_modules": ["q_proj", "lm_head"]},
        {"modules_to_save": ["lm_head"]},
    ],
    ids=["some layers", "mixed ranks", "an adapted head", "a trained head"],
)
def test_they_do_with_an_adapter_made_elsewhere(settings, monkeypatch):
    monkeypatch.setattr(lm_head, "LOGITS_AT_ONCE", 768 * 7)
    plain = with_lora("llama", **settings)
    assert_equals_plain(plain, ready(plain), "sdpa")


def test_an_adapters_dropout_is_still_applied():
    plain = with_lora("qwen3", lora_dropout=0.5).eval()
    model, row = ready(plain), row_of(samples())
    assert row_loss(model, row, "sdpa") != row_loss(model.train(), row, "sdpa")


def test_layers_that_usually_share_an_input_may_be_given_different_ones():
    plain = with_lora("qwen3")
    expected, actual = (m.get_base_model().model.layers[0].self_attn for m in (plain, ready(plain)))
    for name in ("q_proj", "k_proj", "v_proj", "k_proj"):
        inputs = torch.randn(1, 5, plain.config.hidden_size)
        torch.testing.assert_close(getattr(actual, name)(inputs), getattr(expected, name)(inputs))


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "checkpointing"), [("qwen3", False), ("qwen3.5", True)])
def test_they_do_with_compiled_layers(architecture, checkpointing):
    torch.compiler.reset()
    plain = with_lora(architecture)
    model = ready(plain).train()
    assert compile_layers(model, "sdpa")
    if checkpointing:
        model.activation_checkpointing_enable()
    assert_equals_plain(plain, model, "sdpa")


@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_the_gradient_of_a_near_certain_token_survives_bfloat16(temperature):
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 500, bias=False).bfloat16().requires_grad_(False)
    targets = as_tokens(range(20))
    states = (40 * temperature * layer.weight[:20]).requires_grad_()
    reads = lm_head.logprobs_from_states(
        layer, states, np.arange(20), targets, lm_head.LogprobOptions(temperature)
    )
    exact = states.detach().double().requires_grad_()
    expected = (exact @ layer.weight.double().T / temperature).log_softmax(-1).diagonal()
    assert expected.exp().median() > 0.99
    (got,), (wanted,) = (
        torch.autograd.grad(*pair)
        for pair in ((reads.logprobs.sum(), states), (expected.sum(), exact))
    )
    assert ((got - wanted).norm(dim=1) / wanted.norm(dim=1)).max() < 0.05


def test_they_do_in_bfloat16_to_within_its_rounding():
    plain = with_lora("qwen3")
    model = ready(plain)
    for parameter in model.parameters():
        if not parameter.requires_grad:
            parameter.data = parameter.data.bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        loss = row_loss(model, row_of(samples()), "matmul")
    expected = plain_loss(plain, samples())
    assert loss.item() == pytest.approx(expected.item(), rel=0.01)
    assert torch.cosine_similarity(gradients(model, loss), gradients(plain, expected), dim=0) > 0.98


@pytest.mark.slow
def test_flex_attention_gives_the_same_forward_pass():
    plain, long = with_lora("qwen3-sliding"), with_a_long_trunk(samples())
    with torch.no_grad():
        loss = row_loss(ready(plain), row_of(long), "flex")
        assert loss.item() == pytest.approx(plain_loss(plain, long).item(), rel=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_layer_compiles_whole_around_flex_attention_and_once_for_all_rows(
    checkpointing, monkeypatch
):
    """A GPU's whole path but for its kernels: torch has a plain backward pass for any device."""
    counter = CompileCounterWithBackend("aot_eager")
    compiled = partial(torch.compile, backend=counter)
    monkeypatch.setattr(torch, "compile", lambda f, options=None, **more: compiled(f, **more))
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
    monkeypatch.setattr(flex_attention, "_compiled", lambda dynamic: flex_attention.flex_attention)
    uncached = cache(compiling._compiled_layer.__wrapped__)
    monkeypatch.setattr(compiling, "_compiled_layer", uncached)
    torch.compiler.reset()
    plain = with_lora("qwen3")
    model = ready(plain).train()
    assert compile_layers(model, "flex")
    if checkpointing:
        model.activation_checkpointing_enable()
    counter.frame_count = 0
    for rated in (samples(1), with_a_long_trunk(samples(2))):
        wanted = gradients(plain, plain_loss(plain, rated))
        got = gradients(model, row_loss(model, row_of(rated), "flex"))
        assert (got - wanted).norm() / wanted.norm() < 1e-4
    assert counter.frame_count == 0
    steps = [{str(node.target) for node in graph.graph.nodes} for graph in counter.graphs]
    assert {"flex_attention" in names for names in steps if names} == {True}


@pytest.mark.parametrize("seed", range(5))
def test_the_block_mask_from_reaches_is_torchs_own_from_every_pair(seed):
    row = row_of(with_a_long_trunk(samples(seed)))
    size = len(row) - len(row) % flex_attention.BLOCK
    positions, reach = (torch.from_numpy(x[:size]) for x in (row.positions, row.reach))
    found = flex_attention.block_mask(positions, reach, None)
    expected = create_block_mask(found.mask_mod, None, None, size, size, device="cpu")
    assert expected.full_kv_num_blocks.sum() > 0
    for name in ("kv", "full_kv", "q", "full_q"):
        for part in (f"{name}_num_blocks", f"{name}_indices"):
            assert torch.equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("architecture", SHARING)
def test_a_model_tuned_for_a_cpu_gives_the_same_forward_pass(monkeypatch, architecture):
    monkeypatch.setattr("judgeforge.trees.streaming.SLICE_TOKENS", 37)
    plain, model = tiny_model(architecture), tiny_model(architecture)
    tune_for_inference(model)
    with torch.no_grad():
        kernel = choose_kernel(model)
        assert kernel == ("onednn" if onednn.AVAILABLE else "sdpa")
        loss = row_loss(model, row_of(samples()), kernel)
        assert loss.item() == pytest.approx(plain_loss(plain, samples()).item(), rel=1e-5)


def test_a_trunk_kept_from_the_last_row_is_skipped_and_changes_no_bit(monkeypatch):
    monkeypatch.setattr("judgeforge.trees.streaming.SLICE_TOKENS", 16)
    model, trunk, computed = tiny_model(), Trunk(), []
    kernel = choose_kernel(model)
    model.get_input_embeddings().register_forward_pre_hook(
        lambda module, inputs: computed.append(inputs[0].numel())
    )
    first, sibling, stranger = (
        row_of(samples()[part]) for part in (slice(4), slice(8, 12), slice(16, 20))
    )
    for row, skipped in ((first, 0), (sibling, 64), (stranger, 0)):
        with torch.no_grad():
            expected = read_row(model, row, kernel).logprobs
            computed.clear()
            assert torch.equal(read_row(model, row, kernel, trunk=trunk).logprobs, expected)
        assert sum(computed) == len(row) - skipped


def test_a_kernel_that_fails_its_check_gives_way_and_says_so(monkeypatch, caplog):
    def broken(*arguments, **keywords):
        raise RuntimeError("no such kernel")

    monkeypatch.setattr("judgeforge.trees.kernel_choice.candidates", lambda *_: ["flex", "sdpa"])
    monkeypatch.setattr(flex_attention, "_compiled", lambda dynamic: broken)
    assert choose_kernel(with_lora("qwen3"), training=True) == "sdpa"
    assert "flex failed its check (RuntimeError: no such kernel); using sdpa" in caplog.text


def with_wrong_gradients(function):
    def wrong(*arguments, **keywords):
        output = function(*arguments, **keywords)
        return output.detach() + 0.5 * (output - output.detach())

    return wrong


def test_so_does_one_that_is_wrong_only_in_its_backward_pass(monkeypatch, caplog):
    monkeypatch.setattr("judgeforge.trees.kernel_choice.candidates", lambda *_: ["matmul", "sdpa"])
    monkeypatch.setattr(attention, "_by_matmul", with_wrong_gradients(attention._by_matmul))
    assert choose_kernel(with_lora("qwen3"), training=True) == "sdpa"
    assert "matmul failed its check (gradients differ" in caplog.text


def test_compiled_layers_with_wrong_gradients_are_undone(monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda f, **options: with_wrong_gradients(f))
    uncached = compiling._compiled_layer.__wrapped__
    monkeypatch.setattr(compiling, "_compiled_layer", uncached)
    plain = with_lora("qwen3")
    model = ready(plain)
    assert not compile_layers(model, "sdpa")
    assert "Compiling failed (gradients differ" in caplog.text
    assert_equals_plain(plain, model, "sdpa")


@pytest.mark.parametrize("architecture", [*SHARING, "lfm2", "granite"])
def test_packed_samples_never_see_each_other(architecture, caplog):
    model = tiny_model(architecture)
    kernel = choose_kernel(model)
    assert (kernel is None) == (architecture not in SHARING) == ("flat" in caplog.text)
    b, a, other_a = (continuation(as_tokens(range(n, n + 20)), 1) for n in (100, 200, 300))
    with torch.no_grad():
        alone, *packed = (
            read_row(model, lay_out(branches), kernel).logprobs[-19:]
            for branches in ([b], [a, b], [other_a, b])
        )
    for logprobs in packed:
        torch.testing.assert_close(logprobs, alone, atol=1e-4, rtol=0)


def test_a_recurrent_layer_that_cannot_fork_is_caught_leaking(monkeypatch, caplog):
    monkeypatch.setattr("judgeforge.trees.recurrent._SUPPORTED", ())
    assert choose_kernel(tiny_model("qwen3.5")) is None
    assert "using flat samples" in caplog.text


@pytest.mark.parametrize("in_stretches", [False, True])
@pytest.mark.parametrize("architecture", [*SHARING, "lfm2"])
def test_generating_in_a_tree_equals_generating_alone(architecture, in_stretches, monkeypatch):
    monkeypatch.setattr("judgeforge.trees.generation.can_replay", lambda model: in_stretches)
    monkeypatch.setattr("judgeforge.trees.generation.STRETCH", 5)
    plain, model = tiny_model(architecture), tiny_model(architecture)
    prompts = [tokens[:start] for tokens, start, _ in samples()[::3]]
    limits = [4 + index for index in range(len(prompts))]
    stop = list(range(2, 768, 12))
    expected = [
        plain.generate(torch.tensor([prompt]), max_new_tokens=limit, eos_token_id=stop)[0]
        for prompt, limit in zip(prompts, limits, strict=True)
    ]
    actual = generate(
        model, list(map(as_tokens, prompts)), choose_kernel(model), limits=limits, stop=stop
    )
    assert [p + c for p, c in zip(prompts, actual, strict=True)] == [e.tolist() for e in expected]
    assert {completion[-1] in stop for completion in actual} == {True, False}


@pytest.mark.parametrize("architecture", ["llama", "qwen3-sliding"])
def test_unrelated_prompts_generate_in_clusters_as_they_do_alone(architecture, monkeypatch):
    monkeypatch.setattr(generation, "SMALLEST_CLUSTER", 2)
    product = mock.create_autospec(
        generation._Clusters.product, side_effect=generation._Clusters.product
    )
    monkeypatch.setattr(generation._Clusters, "product", product)
    plain, model = tiny_model(architecture), tiny_model(architecture)
    prompts = [as_tokens([7, *range(50 * n, 50 * n + 9 + n)]) for n in (3, 1, 1, 2, 4, 5, 6, 7, 8)]
    settings = {"limits": [9, 2, 7, 3, 1, 1, 8, 5, 6], "stop": [2]}
    actual = generate(model, prompts, choose_kernel(model), **settings)
    assert actual == generate(plain, prompts, None, **settings)
    assert product.called


def test_generating_in_a_tree_with_an_adapter_equals_generating_alone():
    plain = with_lora("qwen3")
    model, prompts = ready(plain), [tokens[:start] for tokens, start, _ in samples()[::8]]
    expected = [plain.generate(input_ids=torch.tensor([p]), max_new_tokens=6)[0] for p in prompts]
    actual = generate(model, list(map(as_tokens, prompts)), "sdpa", limits=[6] * 4, stop=[2])
    assert [p + c for p, c in zip(prompts, actual, strict=True)] == [e.tolist() for e in expected]


def test_sampling_follows_the_models_whole_distribution_at_the_temperature():
    model, prompt = tiny_model(), list(range(10, 20))
    with torch.no_grad():
        expected = (model(torch.tensor([prompt])).logits[0, -1] / 0.7).softmax(-1)
    torch.manual_seed(0)
    prompts = [as_tokens(prompt)] * 4000
    drawn = generate(
        model, prompts, choose_kernel(model), limits=[1] * 4000, stop=[], temperature=0.7
    )
    shares = torch.tensor(drawn).flatten().bincount(minlength=768) / 4000
    torch.testing.assert_close(shares, expected, atol=0.03, rtol=0)
