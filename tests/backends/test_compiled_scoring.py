"""A GPU's compiled scoring, run on a CPU with torch's plain FlexAttention for its kernels."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import SimpleNamespace

import pytest
import torch
from support.trees import row_of, samples, with_a_long_trunk, with_lora
from torch._dynamo.testing import CompileCounterWithBackend

from judgeforge.backends import compiled_scoring
from judgeforge.backends.compiled_scoring import CompiledScoring
from judgeforge.trees import compiling, flex_attention
from judgeforge.trees.forward import read_row
from judgeforge.trees.kernel_choice import choose_kernel
from judgeforge.trees.unread import skip_unread_tokens

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")
ROWS = [row_of(with_a_long_trunk(samples(seed))) for seed in range(3)] + [row_of(samples(3))]


@pytest.fixture
def seconds(monkeypatch):
    """How long a row seems to take on each kernel. Two plain rows make compiling due."""
    clock, taken = SimpleNamespace(now=0), {"sdpa": 40, "flex": 10}

    def timed_read(model, row, kernel):
        clock.now += taken[kernel]
        return read_row(model, row, kernel)

    monkeypatch.setattr(compiled_scoring, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(compiled_scoring, "read_row", timed_read)
    monkeypatch.setattr(compiled_scoring, "SHORTEST_TRIAL", 0)
    monkeypatch.setattr(flex_attention, "_compiled", lambda dynamic: flex_attention.flex_attention)
    monkeypatch.setattr(compiling, "_compiled_layer", cache(compiling._compiled_layer.__wrapped__))
    return taken


def paths_taken():
    """Read each row, check it against separate samples, and say if the next would be compiled."""
    model = with_lora("qwen3").merge_and_unload().eval()
    skip_unread_tokens(model)
    assert choose_kernel(model)
    scoring = CompiledScoring(model, "sdpa")
    for row in ROWS:
        with torch.no_grad():
            found, expected = scoring.read(row), read_row(model, row, None).logprobs
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        yield scoring.is_compiled


def test_neither_a_servers_thread_nor_a_short_row_waits_for_the_compiler(seconds, monkeypatch):
    monkeypatch.setattr(compiled_scoring, "compile_for_scoring", pytest.fail)
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(any, paths_taken()).result()
    monkeypatch.setattr(compiled_scoring, "SHORTEST_TRIAL", 1 + max(map(len, ROWS)))
    assert not any(paths_taken())


@pytest.mark.slow
def test_a_long_job_is_compiled_once_and_gives_the_plain_result(seconds, monkeypatch):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = partial(torch.compile, backend=counter)
    monkeypatch.setattr(torch, "compile", lambda f, options=None, **more: compiled(f, **more))
    torch.compiler.reset()
    found = [(is_compiled, counter.frame_count) for is_compiled in paths_taken()]
    graphs = found[1][1]
    assert graphs and found == [(False, 0), *[(True, graphs)] * 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [("slower", "no faster"), ("wrong", "log-probabilities differ"), ("raises later", "no kernel")],
)
def test_a_compiled_path_that_is_slower_or_faulty_is_dropped(
    seconds, monkeypatch, caplog, fault, said
):
    def compile_badly(forward, **settings):
        def run(layer, states, **more):
            if fault == "raises later" and len(found) == len(ROWS) - 1:
                raise RuntimeError("no kernel for this shape")
            return forward(layer, states.flip(1) if fault == "wrong" else states, **more)

        return run if "options" in settings else real(forward, **settings)  # torch compiles too

    found, real = [], torch.compile
    seconds["flex"] = 50 if fault == "slower" else 10
    monkeypatch.setattr(torch, "compile", compile_badly)
    caplog.set_level("INFO", "judgeforge")
    found.extend(paths_taken())
    assert said in caplog.text
    assert found == [False, fault == "raises later", fault == "raises later", False]
