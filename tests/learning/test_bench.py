import json
import re

import pytest
import torch
from ray.rllib.core.columns import Columns

from toy_domains import SIGNS
from wayside.bench import bare, run, stock, workload
from wayside.cli.main import main
from wayside.learning.algorithm import algorithm_config
from wayside.policy.architecture import SHARED
from wayside_envs.contract import Peer
from wayside_envs.registry import domain_of, open_sources


@pytest.fixture
def small(monkeypatch):
    sizes = {"learning": {"batch_size": 400, "minibatch_size": 200}, "resources": {"runners": 1, "scenes": 1}}
    monkeypatch.setattr(run, "SETTINGS", run.SETTINGS | sizes)


@pytest.mark.parametrize("scenario", ["rail/small", "cargo/supply-easy", "signals/hard", "logiflow/easy"])
def test_every_peer_has_our_networks(scenario, small, monkeypatch):
    domain = domain_of(scenario)
    experiment = run.bench_experiment(domain, open_sources(domain, scenario)[0])
    ours = algorithm_config(experiment).get_multi_rl_module_spec().rl_module_specs[SHARED].build()
    batch = workload.sampled_rows(experiment)
    observation, mask = torch.from_numpy(batch.observation), torch.from_numpy(batch.mask)
    assert len(mask) == 400 and not mask.all()

    def expected(observation, mask):
        inputs = {Columns.OBS: observation, "action_mask": mask}
        return ours.forward_inference(inputs)[Columns.ACTION_DIST_INPUTS], ours.values(inputs)

    def take_our_weights(networks):
        weights = dict(ours.named_parameters())
        assert {name: weight.shape for name, weight in networks.named_parameters()} == {
            name: weight.shape for name, weight in weights.items()
        }
        networks.load_state_dict(weights)

    built = []
    monkeypatch.setattr(bare, "Networks", lambda *sizes: built.append(workload.Networks(*sizes)) or built[-1])
    monkeypatch.setattr(bare, "THREADS", torch.get_num_threads())
    bare.decisions_per_second(experiment, batch, 0)
    assert all(weight.grad.isfinite().all() for weight in built[0].parameters())
    take_our_weights(built[0])
    outputs = built[0].logits(observation, mask), built[0].values(observation)
    torch.testing.assert_close(outputs, expected(observation, mask))

    vectors = torch.cat([observation, mask], dim=1)
    for config, seen in (
        (stock.on_view(experiment), {"observation": observation, "action_mask": mask.to(torch.int8)}),
        (stock.on_free_environment(experiment, batch), vectors),
    ):
        module = config.rl_module_spec.module_class(model_config=config.rl_module_spec.model_config)
        take_our_weights(module.networks)
        logits = module.forward_exploration({Columns.OBS: seen})[Columns.ACTION_DIST_INPUTS]
        torch.testing.assert_close((logits, module.compute_values({Columns.OBS: seen})), expected(observation, mask))


def test_bench_prints_and_saves_each_line_beside_its_peer(ray_running, small, monkeypatch, tmp_path, capsys):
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
    assert {domain.name: source.max_agents for domain, source in timed} == dict.fromkeys(
        ["cargo", "dispatch", "rail", "signals"], 25
    )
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
