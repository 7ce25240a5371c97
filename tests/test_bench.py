import csv

import pytest
import yaml
from support.rows import ROOT, cli, cli_json, public_data, row, write_jsonl
from support.scripted import answer_in, chat, scripted, with_logprobs

from judgeforge.bench.config import BenchConfig
from judgeforge.core.config import load_config, read_config

POLLUX = ROOT / "configs" / "bench" / "pollux.yaml"


def answer(body):
    gold = int(answer_in(body))
    if body["model"] == "exact":
        return chat(str(gold))
    if body["model"] == "absent":
        return 404, {}
    return chat("Hm.") if gold == 0 else with_logprobs("Score: 2", {2: 0.5, 1: 0.5})


@pytest.fixture
def bench(tmp_path):
    ratings = write_jsonl(
        tmp_path / "r.jsonl", [row(f"T{n}", str(n % 3), [n % 3]) for n in range(30)]
    )

    def write(*judges, **settings):
        content = {"ratings": str(ratings), "out": str(tmp_path / "out"), "judges": list(judges)}
        (tmp_path / "bench.yaml").write_text(yaml.safe_dump(content | settings))
        return "bench", tmp_path / "bench.yaml"

    return write


def served(name, model=None):
    return {"name": name, "model": model or name}


def test_both_protocols_come_from_one_run_with_coverage_and_paired_differences(bench, tmp_path):
    with scripted(answer) as server:
        published = {"published": {"rmse": 0.123}}
        result = cli_json(*bench(served("exact"), served("vague") | published, url=server.url))
    exact, vague = result["rows"]
    assert (exact["greedy"]["rmse"], vague["greedy"]["coverage"]) == (0, pytest.approx(2 / 3))
    assert vague["greedy"]["rmse"] == pytest.approx(0.5**0.5)
    assert vague["expected"]["rmse"] == pytest.approx(0.5)
    assert vague["minus_reference"]["scored"] == 20
    assert vague["minus_reference"]["intervals"]["rmse"] == pytest.approx([0.5, 0.5])
    text = (tmp_path / "out" / "table.md").read_text("utf-8")
    assert "| published RMSE |" in text
    assert "| 0.123 | – | – |" in text


def test_finished_rows_are_not_run_again_and_failed_requests_are(bench):
    faults = iter([(400, {})] * 3)
    with scripted(lambda body: next(faults, None) or answer(body)) as server:
        one = bench(served("exact"), url=server.url)
        assert cli_json(*one, "--dry-run")["rows"][0]["requests"] == 30
        assert not server.bodies
        assert cli_json(*one)["rows"][0]["greedy"]["coverage"] == 0.9

        two = bench(served("renamed", "exact"), served("vague"), url=server.url)
        assert [r["requests"] for r in cli_json(*two, "--dry-run")["rows"]] == [3, 30]
        finished = cli_json(*two)
        assert len(server.bodies) == 63
    assert cli_json(*two) == finished  # with the server gone
    longer = bench(served("exact") | {"max_new_tokens": 9}, url=server.url)
    assert cli_json(*longer, "--dry-run")["rows"][0]["requests"] == 30


def test_a_row_that_fails_says_so_and_spares_the_others(bench, tmp_path):
    with scripted(answer) as server:
        rows = (served("absent"), {"name": "lost", "judge": "no/such/folder"}, served("exact"))
        result = cli(*bench(*rows, url=server.url))
    assert result.exit_code == 1
    text = (tmp_path / "out" / "table.md").read_text("utf-8")
    assert "| absent | not run |" in text
    assert "Not run: lost (no/such/folder is neither" in text
    assert "| exact | 1.000 | 0.000" in text


def test_names_stay_text_in_every_format(bench, tmp_path):
    name = r"=1+1 | <b> 50% \input{x} Ёж_1"
    with scripted(answer) as server:
        cli_json(*bench(served(name, "exact"), url=server.url))
    with (tmp_path / "out" / "table.csv").open(encoding="utf-8-sig") as file:
        (cells,) = csv.DictReader(file)
    assert (cells["name"], cells["greedy_rmse_high"]) == (f"'{name}", "0.0")
    markdown, latex = ((tmp_path / "out" / f"table.{x}").read_text("utf-8") for x in ("md", "tex"))
    assert r"| =1+1 \| \<b\> 50% \\input{x} Ёж\_1 |" in markdown
    assert r"50\% \textbackslash{}input\{x\} Ёж\_1 &" in latex


def test_a_local_judge_gets_evals_figures_and_exact_token_counts(
    bench, trained, judge, data, tmp_path
):
    test = data / "test.parquet"
    rows = [{"name": mode, "judge": str(trained), "mode": mode} for mode in ("fast", "think")]
    command = bench(*rows, ratings=str(test))
    cost = cli_json(*command, "--dry-run")["rows"][0]
    assert not cost["estimated"]
    assert 50 < cost["prompt_tokens"] / cost["requests"] < 200
    fast, think = cli_json(*command, "--only", "fast")["rows"]
    alone = cli_json("eval", trained, test, "--out", tmp_path / "e")
    assert fast["expected"]["rmse"] == pytest.approx(alone["rmse"], abs=1e-4)
    assert think["not_run"] == "it was not chosen"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([served("a"), served("a")], "two judges are named 'a'"),
        ([{"name": "a", "modle": "b"}], "Nearest: 'model'"),
    ],
)
def test_a_slip_in_the_config_is_named(bench, rows, message):
    result = cli(*bench(*rows))
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_shipped_table_has_the_twelve_judges_on_the_recipes_held_out_tasks():
    config = read_config(BenchConfig, POLLUX)
    assert config.task_types == load_config(ROOT / "configs/pollux_4b.yaml").prepare.holdout_tasks
    assert len(config.judges) == 12
    assert config.judges[0].published == {"rmse": 0.568, "macro_f1": 0.705, "spearman": 0.744}


def test_the_shipped_table_runs_on_real_rows_and_says_what_was_not_run(tmp_path):
    ratings = public_data("pollux/demo_answers.jsonl")
    with scripted(lambda body: chat("1", reasoning="Так.")) as server:
        overrides = (f"ratings={ratings}", f"out={tmp_path}", f"url={server.url}")
        result = cli("bench", POLLUX, "--only", "Pollux-4B-Judge", *overrides)
    assert result.exit_code == 0
    assert "Оценка: N" not in server.bodies[0]["messages"][0]["content"]
    text = (tmp_path / "table.md").read_text("utf-8")
    assert "| Gemma4-31b | not run | not run | not run | not run | 0.632 | 0.479 | 0.680 |" in text
    assert "| Pollux-4B-Judge | 1.000 |" in text
    assert "reconstruction" in (tmp_path / "table.tex").read_text("utf-8")
