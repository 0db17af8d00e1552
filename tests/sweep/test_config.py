from pathlib import Path

import numpy as np
import pytest

from wayside.cli.main import main
from wayside.config import load_experiment, shipped_configs
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside.sweep.space import Axis
from wayside_envs.errors import InputError

CLIP = "learning.clip: {grid: [0.1, 0.2]}"
MOODY = "set: {domain: 'sweep_domains:MOODY'}"


def space(*axes):
    return "\n  ".join(["space:", *axes])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "s.yaml: a sweep needs a space, seeds or both"),
        ([space(CLIP), "schedular: asha"], "line 4: schedular: unknown key; did you mean 'scheduler'?"),
        ([space(CLIP, "learning.epoch: {grid: [1]}")], "s.yaml, line 4: learning.epoch: unknown key; did you mean"),
        ([space("learning.clip: {grid: [0.1, 7]}")], "s.yaml, line 3: learning.clip: should be less than or equal"),
        ([space("learning.clip: {uniform: [0, 1]}")], "line 3: learning.clip: should be greater than 0"),
        ([space("learning.epochs: {uniform: [1, 5]}"), "search: optuna", "samples: 2"], "should be a valid integer"),
        ([space("learning.clip: [0.1, 0.2]")], "line 3: space.learning.clip: should say how its values come"),
        ([space("learning.clip: {grd: [0.1]}")], "line 3: space.learning.clip.grd: unknown key"),
        ([space("learning.clip: {grid: [0.1], choice: [0.2]}")], "give exactly one of"),
        ([space("learning.clip: {grid: []}")], "should list values"),
        ([space("learning.clip: {grid: [0.1, 0.10]}")], "has 0.1 twice"),
        ([space("learning.clip: {uniform: [0.3, 0.1]}")], "should be below the second"),
        ([space("learning.clip: {log_uniform: [0, 0.1]}")], "bounds above 0"),
        ([space("curriculum.stages.4.name: {grid: [a]}")], "line 3: curriculum.stages has no item '4'"),
        ([space("curriculum.stages: {grid: {a: $curriculum.stage}}")], "$curriculum.stage names nothing"),
        (["set: {stop.minute: 1}", space(CLIP)], "s.yaml, line 2: stop.minute: unknown key"),
        (["set: {learning.clip: 0.3}", space(CLIP)], "would undo the fixed value of learning.clip"),
        (
            [space("learning.batch_size: {grid: [900, 300]}", "learning.minibatch_size: {grid: [200, 400]}")],
            "minibatch_size (400) is above batch_size (300)",
        ),
        ([space("validation.episodes: {grid: [1, 2]}")], "line 3: space.validation.episodes: cannot be swept"),
        ([space("domain: {grid: ['toy_domains:RELAY']}")], "cannot be swept"),
        ([space("seed: {grid: [1, 2]}")], "listing `seeds`"),
        (
            ["set: {validation: {}}", space("curriculum.stages.0.scenarios.agents: {grid: [3, 4]}")],
            "changes the last stage",
        ),
        (["set: {validation.scenarios: {}}", space("generator.agents: {grid: [3, 4]}")], "changes the validation"),
        ([MOODY, space("options.score_scale: {grid: [1, 2]}")], "changes the validation episodes or their score"),
        ([space("network.hidden: {grid: [[8], [16]]}"), "scheduler: pbt"], "cannot be swept by pbt"),
        ([space(CLIP), "scheduler: pbt", "seeds: [1, 2]"], "seeds repeat nothing"),
        ([space(CLIP), "scheduler: asha", "rounds: 1"], "needs 2 or more"),
        ([space(CLIP), "samples: 3"], "nothing to draw"),
        ([space(CLIP), "seeds: [1, 1]"], "has a seed twice"),
        ([space(CLIP, "learning.gamma: {uniform: [0.9, 1]}"), "samples: 9000"], "18,000 trials"),
    ],
)
def test_a_bad_sweep_gets_one_line_and_no_folder(sweep_file, capsys, lines, message):
    assert main(["sweep", sweep_file(*lines)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("runs").exists()


def test_overrides_go_to_the_sweep_or_to_its_base(sweep_file):
    path = sweep_file("set: {stop.decisions: 5}", space(CLIP))
    sweep = Sweep(path, ["seeds=[1, 2]", "stop.decisions=7", "space.learning.clip={grid: [0.3]}", "set.algorithm=ppo"])
    (point,) = sweep.planned_points()
    config = sweep.experiment(point, seed=2).config
    assert sweep.config.seeds == [1, 2]
    assert (config.stop.decisions, config.learning.clip, config.algorithm, config.seed) == (7, 0.3, "ppo", 2)
    for override, message in {"round=3": "command line: round: .*'rounds'", "stop.x=1": "command line: stop.x"}.items():
        with pytest.raises(InputError, match=message):
            check_sweep(Sweep(path, [override]))


def test_an_option_that_shapes_only_rewards_can_be_swept(sweep_file):
    experiments = check_sweep(Sweep(sweep_file(MOODY, space("options.reward_scale: {grid: [1, 2]}"))))
    assert {experiment.options.reward_scale for experiment in experiments} == {1, 2}


def test_each_draw_gets_the_whole_grid_and_a_key_inside_another_holds(sweep_file):
    stages = "curriculum.stages: {grid: {one: $curriculum.stages, other: [{name: x, scenarios: {agents: 2}}]}}"
    agents = "curriculum.stages.0.scenarios.agents"
    sweep = Sweep(sweep_file(space(f"{agents}: {{uniform: [20, 900], whole: true}}", stages), "samples: 3"))
    points = sweep.planned_points()
    assert [point["curriculum.stages"] for point in points] == ["one", "other"] * 3
    assert [point[agents] for point in points[::2]] == [point[agents] for point in points[1::2]]
    for point in points:
        assert sweep.experiment(point).stages[0][0].max_agents == point[agents]


@pytest.mark.parametrize(("kind", "median"), [("uniform", 50.5), ("log_uniform", 10)])
@pytest.mark.parametrize("whole", [False, True])
def test_draws_and_mutations_keep_to_the_range(kind, median, whole):
    axis, rng = Axis.model_validate({kind: [1, 100], "whole": whole}), np.random.default_rng(0)
    draws = [axis.draw(rng) for _ in range(2000)]
    assert np.median(draws) == pytest.approx(median, abs=3)
    for number in draws + [axis.mutated(drawn, rng) for drawn in draws]:
        assert type(number) is (int if whole else float)
        assert 1 <= number <= 100


def test_each_command_says_when_it_is_given_the_others_config(sweep_file, capsys):
    assert (main(["train", sweep_file(space(CLIP))]), main(["sweep", "toy.yaml"])) == (2, 2)
    to_train, to_sweep = capsys.readouterr().err.splitlines()
    assert "run it with `wayside sweep`" in to_train
    assert "use `wayside train`" in to_sweep


def test_the_shipped_sweeps_load_and_are_listed_apart(capsys):
    names = [name for name in shipped_configs() if name.startswith("sweep-")]
    for name in names:
        check_sweep(Sweep(name))
    assert len(Sweep("sweep-quick").planned_points()) >= 4

    ablation, stages = Sweep("sweep-ablation"), load_experiment("rail-quick").config.curriculum.stages
    configs = [ablation.experiment(point).config for point in ablation.planned_points()]
    arms = [(config.curriculum.stages, config.algorithm) for config in configs]
    assert arms == [(stages, "ppo"), (stages, "mappo"), (stages[-1:], "ppo"), (stages[-1:], "mappo")]
    assert {(config.stop.minutes, config.stop.decisions) for config in configs} == {(1, None)}

    assert main(["list"]) == 0
    (table,) = [table for table in capsys.readouterr().out.split("\n\n") if "sweep-" in table]
    assert table.split()[0] == "sweep"
    assert all(name in table for name in names)


def test_whole_bounds_that_would_be_misread_are_refused():
    with pytest.raises(InputError, match=r"8\.000 could mean 8 or 8000"):
        Sweep("sweep-ablation", ["space.learning.batch_size={uniform: [8.000, 64.000], whole: true}"])
