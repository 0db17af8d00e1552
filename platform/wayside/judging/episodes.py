"""Playing one episode. Each has a simulator and a policy of its own, so that none affects another."""

from pathlib import Path
from typing import Any

from wayside_envs.contract import Domain, Policy, PolicyFactory, Settings, Simulator
from wayside_envs.errors import InputError


def play_episode(
    domain: Domain,
    options: Settings,
    policy_factory: PolicyFactory,
    scenario: Any,
    seed: int,
    save_as: Path | None = None,
    appraise: bool = True,
) -> dict[str, float]:
    """The metrics of one episode, in the simulator that the domain judges with."""
    simulator = domain.referee(scenario, options, save_as is not None)
    if save_as and type(simulator).save_actions is Simulator.save_actions:
        raise InputError(f"the domain {domain.name} cannot save its actions")
    metrics = play_out(domain, options, simulator, policy_factory(simulator, seed), appraise)
    if save_as:
        simulator.save_actions(0, save_as)
    return metrics


def play_out(
    domain: Domain, options: Settings, simulator: Simulator, policy: Policy, appraise: bool = True
) -> dict[str, float]:
    """`score`, the domain's other metrics, and those that a policy keeps about itself in an attribute `metrics`."""
    rows = simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    _, scenario, results = rows.episodes[0]
    appraisal = domain.appraise(scenario, options, results) if appraise else {}
    own = getattr(policy, "metrics", {})
    metrics = {name: float(value) for name, value in {**own, **results, **appraisal}.items()}
    return {"score": metrics.pop("score"), **metrics}
