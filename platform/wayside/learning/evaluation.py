"""What `Algorithm.evaluate` returns: the validation episodes, under RLlib's keys."""

from itertools import product
from typing import Any, get_args

import numpy as np
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS

from wayside.config import Experiment
from wayside.judging.episodes import play_out
from wayside.learning.env_runner import Finished
from wayside.learning.episodes import RETURN, STEPS, add_to_totals
from wayside.learning.results import episode_results
from wayside.policy import NetworkPolicy
from wayside.policy.description import Acting
from wayside.storage.validation_record import FIRST_SEED, rank
from wayside_envs.contract import Rows, Simulator


def evaluation_results(experiment: Experiment, policy: NetworkPolicy, episodes: int) -> dict[str, Any]:
    """Of the better way of acting, which is under `acting`. `episodes` are of each scenario."""
    suite = [*product(range(len(experiment.validation)), range(FIRST_SEED, FIRST_SEED + episodes))]
    results = {}
    for acting in get_args(Acting):
        player = policy.with_acting(acting)
        results[acting] = episode_results([_play(experiment, player, source, seed) for source, seed in suite])
    best = max(results, key=lambda acting: (rank(results[acting]["score"]), acting == "likeliest"))
    own = {"score": results[best]["score"], "acting": best}
    return {ENV_RUNNER_RESULTS: results[best] | {"num_episodes": len(suite)}, **own}


def _play(experiment: Experiment, policy: NetworkPolicy, source: int, seed: int) -> Finished:
    domain, options, scenario = experiment.domain, experiment.options, experiment.validation[source].draw(seed)
    simulator = _Counted(domain.referee(scenario, options))
    metrics = play_out(domain, options, simulator, policy.factory(simulator, seed), appraise=False)
    return Finished(source, scenario.agent_count, metrics, simulator.totals[0, RETURN], simulator.totals[0, STEPS])


class _Counted(Simulator):
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self.totals = simulator, np.zeros((1, 3))

    def reset(self) -> Rows:
        return self._count(self._simulator.reset())

    def step(self, actions: np.ndarray) -> Rows:
        return self._count(self._simulator.step(actions))

    def _count(self, rows: Rows) -> Rows:
        add_to_totals(rows.scene, rows.status, rows.reward, self.totals)
        return rows
