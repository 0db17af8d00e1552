import json
import re

import pytest

from toy_domains import SIGNS
from wayside.bench import run, stock
from wayside.cli.main import main
from wayside.config.schema import Config, Learning, Resources
from wayside_envs.contract import Peer
from wayside_envs.registry import domain_of, open_sources


def test_bench_prints_and_saves_each_line_beside_its_peer(ray_running, monkeypatch, tmp_path, capsys):
    small = {"learning": Learning(batch_size=400, minibatch_size=200), "resources": Resources(runners=1, scenes=1)}
    validate = Config.model_validate
    monkeypatch.setattr(Config, "model_validate", lambda data: validate(data | small))
    monkeypatch.setattr(stock, "RUNNERS", 1)
    monkeypatch.setattr(type(SIGNS), "bench", lambda *_: [Peer("steps", 3000.0, "snail", 2.0, 2000)])
    monkeypatch.setenv("COLUMNS", "140")
    run.bench([(SIGNS, SIGNS.bench_source(25))], 0.01, tmp_path / "bench.json")

    lines = json.loads((tmp_path / "bench.json").read_text())["lines"]
    assert [line["target"] for line in lines] == [2000, 5, 0.65, 25]
    for line in lines:
        assert line["agents"] == 25
        assert 0 < line["ratio"] == pytest.approx(line["ours"] / line["peer"])
    # An agent of this toy makes 2 or 3 decisions in an episode of 6 steps.
    assert 1.5 < lines[3]["ours"] / lines[1]["ours"] < 3.5
    printed = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "signs, 25 agents: steps, against snail 3,000 2 1,500.00x 2000x missed" in printed


def test_without_a_domain_each_is_timed_at_the_sizes_that_it_has(monkeypatch, capsys):
    monkeypatch.setattr(run, "bench", lambda cases, *_, **__: timed.extend(cases))
    timed = []
    assert main(["bench", "--agents", "25"]) == 0
    assert {domain.name: source.max_agents for domain, source in timed} == {"cargo": 25, "rail": 25, "signals": 25}
    assert "Leaving out logiflow" in capsys.readouterr().err
    assert main(["bench", "rail", "--agents", "5000"]) == 2


@pytest.mark.parametrize("scenario", ["cargo/task_1_time", "signals/easy", "logiflow/easy"])
def test_a_simulator_with_no_peer_to_time_gets_no_ratio(scenario, tmp_path, capsys):
    domain = domain_of(scenario)
    run.bench([(domain, open_sources(domain, scenario)[0])], 0.01, tmp_path / "bench.json", learning=False)
    lines = json.loads((tmp_path / "bench.json").read_text())["lines"]
    assert {(line["ours"] > 0, line["peer"], line["target"], line["ratio"]) for line in lines} == {
        (True, None, None, None)
    }
    assert not re.search(r"against|nan|\dx", capsys.readouterr().out)
