import html
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from textwrap import dedent

import nbformat
import pytest
from nbclient import NotebookClient
from pettingzoo import ParallelEnv

import wayside
from compare.fares import FARES, always, save_policy

ODD = '"><script>x</script>'


def test_importing_it_loads_nothing_heavy_and_offers_every_name():
    program = "import sys, wayside; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "pydantic", "typer", "wayside.api"}.isdisjoint(loaded)
    assert all(callable(getattr(wayside, name)) for name in dir(wayside) if name != "__version__")
    assert (wayside.__version__, hasattr(wayside, "evaluate_policies")) == (version("wayside"), False)


def test_a_policy_keeps_its_options_and_nothing_is_printed(capfd):
    save_policy("net", tax=10)
    policy = wayside.load_policy(Path("net"), domain=FARES, options={"weights.time": 1})
    result = wayside.evaluate_policy(policy, ["fares/pair", {"travellers": 3}], episodes=2, seed=1)
    # Time at 1 and cost at 0.5 make it fly: 1 hour and the seed's delay, for 9 and the tax.
    assert [(row["scenario"], row["seed"], row["score"]) for row in result.episodes] == [
        (name, seed, -(1 + seed) - 9.5) for name in ("fares/pair", "generated") for seed in (1, 2)
    ]
    assert result.summary["score"] == -12
    assert wayside.evaluate_policy(policy, "fares/pair", options={"tax": 0}).summary["score"] == -5.5
    assert (policy.options.tax, capfd.readouterr()) == (10, ("", ""))


def test_objects_names_and_rules_of_ones_own_are_compared_under_their_labels():
    save_policy("net", tax=10)
    policy = wayside.load_policy("net", domain=FARES)
    result = wayside.compare({ODD: always("barge"), "net": policy, "rule": "fares/plane"}, "fares/pair", episodes=1)
    assert {own["policy"]: own["mean"] for own in result.policies} == {ODD: -10, "net": -9, "rule": -10}
    assert [own["policy"] for own in wayside.compare([policy, policy], "fares/pair").policies] == [
        "trained",
        "trained (2)",
    ]
    shown = result._repr_html_()
    assert ("<script>" in shown, ODD in html.unescape(shown), "<td>+1.0000</td>" in shown) == (False, True, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 0}, "episodes: should be a whole number from 1"),
        ({"seed": 1.5}, "seed: should be a whole number"),
        ({"workers": 0}, "workers: should be at least 1"),
        ({"options": {"taxes": 1}}, "taxes: unknown key; did you mean 'tax'"),
        ({"on": {"traveller": 1}}, "did you mean 'travellers'"),
        ({"on": []}, "no scenario is given"),
        ({"on": 3}, "3: is no scenario"),
        ({"policy": 3}, "3: is no policy"),
        ({"policy": always("cab"), "domain": None}, "needs its domain, as in domain="),
    ],
)
def test_bad_input_is_named_in_pythons_terms(changes, message):
    with pytest.raises(wayside.InputError, match=message):
        wayside.evaluate_policy(**{"policy": "fares/cab", "on": "fares/pair", "domain": FARES} | changes)


def test_make_gives_a_pettingzoo_environment_with_the_options():
    env = wayside.make("fares/pair", domain=FARES, options={"weights": {"time": 0.25, "cost": 0.75}})
    observations, _ = env.reset(seed=0)
    assert isinstance(env, ParallelEnv)
    assert [own["observation"].tolist() for own in observations.values()] == [[0.25, 0.75]] * 2


def test_a_replay_plays_inside_a_notebooks_page(open_page):
    replay = wayside.replay("logiflow/pull", "logiflow/easy", against="logiflow/random", seed=2)
    Path("notebook.html").write_text(f'<meta charset="utf-8"><link rel="icon" href="data:,">{replay._repr_html_()}')
    frame = open_page(Path("notebook.html")).frame_locator("iframe")
    frame.get_by_text(f"{replay.metrics['logiflow/random']['score']:.4f}").first.wait_for()
    assert frame.locator("h1").inner_text() == "logiflow/easy, seed 2"


CELLS = [
    """
    import os
    from dataclasses import dataclass, replace
    import numpy as np
    import wayside
    from wayside_envs.contract import ENDED, Domain, Episode, Rows, Settings, Simulator, Spec, random_policy

    SPEC = Spec(2, 1, ("left", "right"))

    class Options(Settings):
        prize: float = 1

    @dataclass(frozen=True)
    class Fork:
        seed: int = 0
        name = "trams/fork"
        agent_count = max_agents = 4

        def draw(self, seed):
            return replace(self, seed=seed)

    class Junctions(Simulator):
        def __init__(self, scenes, supply, prize):
            self.scenes, self.supply, self.prize = scenes, supply, prize

        def reset(self):
            self.forks = {scene: fork for scene in range(self.scenes) if (fork := self.supply(scene))}
            self.signs = np.array([np.random.default_rng(f.seed).integers(2, size=4) for f in self.forks.values()], int)
            self.is_over = False
            return self.rows()

        def rows(self):
            rows = Rows.blank(self.signs.size, SPEC)
            rows.scene[:], rows.agent[:] = np.repeat([*self.forks], 4), np.arange(self.signs.size) % 4
            rows.observation[:], rows.mask[:] = np.eye(2)[self.signs.ravel()], True
            return rows

        def step(self, actions):
            if self.is_over:
                return self.reset()
            rows, self.is_over = self.rows(), True
            rows.status[:], rows.elapsed[:], rows.reward[:] = ENDED, 1, self.prize * (actions == self.signs.ravel())
            for (scene, fork), score in zip(self.forks.items(), rows.reward.reshape(-1, 4).mean(axis=1)):
                rows.episodes.append(Episode(scene, fork, {"score": float(score), "process": os.getpid()}))
            return rows

    class Trams(Domain):
        name, version, options, generator = "trams", 1, Options, Settings
        scenarios, baselines = {"fork": "Follow the sign."}, {"random": random_policy}

        def spec(self, options):
            return SPEC

        def sources(self, scenarios, options):
            return [Fork()]

        def simulator(self, scenes, supply, options, record=False):
            return Junctions(scenes, supply, options.prize)

    TRAMS = Trams()
    config = {
        "domain": TRAMS,
        "options": {"prize": 3},
        "stop": {"decisions": 3000},
        "network": {"hidden": [8]},
        "learning": {"batch_size": 400, "minibatch_size": 100, "learning_rate": 0.02},
        "resources": {"runners": 1, "scenes": 8},
        "curriculum": {"stages": [{"name": "fork", "scenarios": "trams/fork"}]},
    }
    """,
    """
    run = wayside.train(config, out="first")
    run
    """,
    """
    again = wayside.train(config, {"options.prize": 5, "resources.runners": 0}, out="second")
    assert wayside.evaluate_policy(again.policy, "trams/fork", acting="likeliest").summary["score"] == 5
    wayside.evaluate_policy(wayside.load_policy("first", domain=TRAMS), "trams/fork", episodes=8, acting="likeliest")
    """,
    """
    from wayside.judging import parallel

    parallel.paying_workers = lambda seconds, left: left
    results = [wayside.compare([run.policy, "trams/random"], "trams/fork", acting="sampled", workers=n) for n in (1, 2)]
    assert os.getpid() not in [row["process"] for row in results[1].episodes]
    assert results[0].differences == results[1].differences
    results[1]
    """,
    'wayside.replay("logiflow/pull", "logiflow/easy")',
]


def test_a_notebook_trains_twice_and_judges_a_domain_of_its_own_cells(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(dedent(cell)) for cell in CELLS])
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    run, evaluation, comparison, replay = (output.data["text/html"] for output in outputs)
    assert "trams/random" in run
    assert "<td>score</td><td>3.0000</td>" in evaluation
    assert ("Differences from trained" in comparison, "with the options prize=3" in comparison) == (True, True)
    assert replay.startswith("<iframe")
