"""`wayside bench`: our speed beside each peer's, measured in the same run."""

import os
import platform
from pathlib import Path
from typing import Any

from wayside.cli.progress import Display, open_display
from wayside.cli.terminal import print_table
from wayside.config import Experiment, build_experiment
from wayside.config.schema import MAX_DECISIONS
from wayside.document import Document
from wayside.launcher import prepare_ray, ray_session
from wayside.storage.outputs import as_json, write_output
from wayside.storage.watching import Opened
from wayside_envs.contract import Domain, Peer, Source
from wayside_envs.errors import InputError

STOCK_TARGET, BARE_TARGET, AGENT_STEPS_TARGET = 5, 0.65, 25
SETTINGS: dict[str, Any] = {"algorithm": "ppo", "stop": {"decisions": MAX_DECISIONS}}


def bench(
    cases: list[tuple[Domain, Source]], seconds: float, json_path: str | Path | None = None, learning: bool = True
) -> None:
    """Each measurement lasts at least `seconds`, not counting its start-up."""
    lines = []
    with open_display() as display:
        for domain, source in cases:
            count = source.max_agents
            display.status(f"{domain.name}, {count} agents: timing the simulator")
            peers = domain.bench(source, seconds)
            if learning:
                peers += learning_peers(bench_experiment(domain, source), seconds, display)
            lines += [(domain.name, count, peer) for peer in peers]
    print_table(["per second", "Wayside", "peer", "ratio", "target"], [_cells(*line) for line in lines])
    if json_path:
        machine = {"system": platform.platform(), "cores": os.cpu_count()}
        figures = [{"domain": name, "agents": count, **_figures(peer)} for name, count, peer in lines]
        names = ", ".join(dict.fromkeys(domain.name for domain, _ in cases))
        document = {"domain": names, "seconds": seconds, "machine": machine, "lines": figures}
        write_output(json_path, as_json(document))


def learning_peers(experiment: Experiment, seconds: float, display: Display) -> list[Peer]:
    prepare_ray()
    from wayside.bench import bare, ours, stock, workload

    size = f"{experiment.stages[0][0].max_agents} agents"
    display.status(f"{size}: timing a bare torch loop")
    batch = workload.sampled_rows(experiment)
    ceiling = bare.decisions_per_second(experiment, batch, seconds)
    with ray_session(max(stock.RUNNERS, experiment.config.resources.runners)):
        # Stock RLlib goes first, while its learner still has the bare loop's threads.
        display.status(f"{size}: timing stock RLlib")
        on_view = stock.decisions_per_second(stock.on_view(experiment), seconds)
        display.status(f"{size}: timing stock RLlib on a free environment")
        on_free = stock.decisions_per_second(stock.on_free_environment(experiment, batch), seconds)
        display.status(f"{size}: timing Wayside's training")
        speed = ours.speed(experiment, seconds)
    return [
        Peer("decisions sampled and trained", speed.decisions, "stock RLlib", on_view, STOCK_TARGET),
        Peer("decisions sampled and trained", speed.decisions, "a bare torch loop", ceiling, BARE_TARGET),
        Peer(
            "agent-steps learned from",
            speed.agent_steps,
            "stock RLlib on a free environment",
            on_free,
            AGENT_STEPS_TARGET,
        ),
    ]


def bench_experiment(domain: Domain, source: Source) -> Experiment:
    """The default config, but with PPO, whose critic is the one that the peers have."""
    stages = [{"name": source.name, "scenarios": source.name}]
    settings = {"domain": domain, **SETTINGS, "curriculum": {"stages": stages}}
    experiment = build_experiment("bench", Document("bench", settings), lambda *_: Opened([source], []))
    if experiment.spec.continuous or experiment.spec.image:
        raise InputError(f"{domain.name}: the peers learn only discrete actions from vectors; time the simulator alone")
    return experiment


def _figures(line: Peer) -> dict[str, str | float | None]:
    if not line.peer_name:
        return {"what": line.what, "ours": line.ours, **dict.fromkeys(("peer_name", "peer", "target", "ratio"))}
    return {**line._asdict(), "ratio": line.ours / line.peer}


def _cells(domain: str, agents: int, line: Peer) -> list[str]:
    title, ours = f"{domain}, {agents} agents: {line.what}", f"{line.ours:,.0f}"
    if not line.peer_name:
        return [title, ours, "", "", ""]
    ratio = line.ours / line.peer
    verdict = f"{line.target:g}x {'met' if ratio >= line.target else 'missed'}"
    return [f"{title}, against {line.peer_name}", ours, f"{line.peer:,.0f}", f"{ratio:,.2f}x", verdict]
