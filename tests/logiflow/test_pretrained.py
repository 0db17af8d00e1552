"""The shipped policy, with the plain twin as the judge."""

from statistics import fmean

from logiflow_twin import Twin
from wayside.config import load_experiment
from wayside.player import load_player
from wayside.policy.description import Description
from wayside_envs.logiflow.tasks import MAX_VOLUME, TASKS, Scenario


def test_it_halves_the_loss_of_the_best_rule():
    domain, options, factory = load_player("logiflow/pretrained")
    scores = []
    for task in TASKS:
        for seed in range(5000, 5010):
            simulator, twin = domain.referee(Scenario(task, seed), options), Twin(task, seed)
            policy, rows = factory(simulator, seed), simulator.reset()
            while not rows.episodes:
                rows = simulator.step(policy(rows))
                move, _ = simulator.last_move()
                assert 0 < move.shipment_volume <= MAX_VOLUME
                twin.step(*move)
            scores.append(twin.score())
    assert fmean(scores) > 0.965


def test_it_has_the_network_of_the_shipped_config():
    experiment = load_experiment("logiflow")
    assert Description.read(experiment.domain.pretrained["pretrained"]).hidden == {
        "shared": experiment.config.network.hidden
    }
