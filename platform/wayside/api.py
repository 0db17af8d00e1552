"""The functions of `import wayside`. They return objects, and print only with `progress=True`.

Each imports what only it needs, since Ray, torch and the drawing libraries are slow to load.
"""

import logging
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayside.evaluate import evaluate, summarize
from wayside.judging.lineup import (
    Scenarios,
    Words,
    load_players,
    open_scenario,
    open_scenarios,
    seed_range,
    with_checkpoints,
)
from wayside.judging.matches import Progress, play_all
from wayside.judging.pareto import trace_front
from wayside.judging.results import Comparison, Evaluation
from wayside.launcher import on_cluster
from wayside.player import Options, PolicyLike, load_player
from wayside.policy import NetworkPolicy
from wayside.policy.description import Acting
from wayside.storage.paths import is_uri, local_copy
from wayside_envs.contract import Domain
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside.replays.replay import Replay
    from wayside.training.run import Run
    from wayside.views.parallel import ParallelView


def train(
    config: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    out: str | Path | None = None,
    resume: bool = False,
    progress: bool = False,
) -> "Run":
    """Train a policy from a shipped config's name, a YAML file, or a mapping whose `domain` may be a `Domain`.

    `overrides` are values by dotted key, or `key=value` texts. `out` is by default a new folder under runs/.
    """
    started = time.monotonic()
    from wayside.config import load_experiment

    experiment = load_experiment(config, overrides)
    # In a notebook, importing Ray asks for widgets that training has no use for.
    warnings.filterwarnings("ignore", "IProgress not found")
    logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
    from wayside.cli.progress import open_display
    from wayside.training import loop

    with open_display() if progress else nullcontext() as display:
        return loop.train(experiment, out, started, resume, display)


def evaluate_policy(
    policy: PolicyLike,
    on: Scenarios | Sequence[Scenarios],
    *,
    episodes: int = 1,
    seed: int = 0,
    options: Options = (),
    domain: str | Domain | None = None,
    acting: Acting | None = None,
    workers: int | None = None,
    save_actions: str | Path | None = None,
    pareto: bool = False,
    progress: bool = False,
) -> Evaluation:
    """Play `episodes` seeds of each scenario, from `seed` on. `pareto` adds a grid of the domain's weights."""
    scenarios, seeds = _listed(on), seed_range(seed, episodes)
    [(label, player)] = load_players(Words([policy], scenarios), domain, options, acting).items()
    if pareto and len(player.domain.objectives) < 2:
        raise InputError(f"pareto: the domain {player.domain.name} has no objectives that trade against each other")
    sources = open_scenarios(player, scenarios)
    with _counting(progress) as count:
        rows = evaluate(*player, [*sources.values()], seeds, save_actions, workers=workers, progress=count)
        front = trace_front(player, sources, seeds, workers, count) if pareto else None
    return Evaluation(
        label, player.domain, player.options, seeds, rows, summarize(rows, player.domain.score_range), front
    )


def compare(
    policies: Sequence[PolicyLike] | Mapping[str, PolicyLike],
    on: Scenarios | Sequence[Scenarios],
    *,
    episodes: int = 10,
    seed: int = 0,
    metric: str = "score",
    checkpoints: bool = False,
    options: Options = (),
    domain: str | Domain | None = None,
    acting: Acting | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Play several policies on the same episodes, under the same options. A mapping gives them labels.

    With `checkpoints`, each run gives way to its checkpoints.
    """
    scenarios, seeds = _listed(on), seed_range(seed, episodes)
    given = policies if isinstance(policies, Mapping) else _listed(policies)
    players = load_players(Words(with_checkpoints(given) if checkpoints else given, scenarios), domain, options, acting)
    first = next(iter(players.values()))
    sources = open_scenarios(first, scenarios)
    with _counting(progress) as count:
        results = play_all(players, sources, seeds, workers, metric=metric, cluster=on_cluster(), progress=count)
    return Comparison.of(results, metric, first.domain, first.options)


def replay(
    policy: PolicyLike,
    on: Scenarios,
    *,
    against: PolicyLike | None = None,
    seed: int = 0,
    pick: str | None = None,
    options: Options = (),
    domain: str | Domain | None = None,
    acting: Acting | None = None,
) -> "Replay":
    """Record the episode that `evaluate_policy` scores. `pick` names one of the scenarios of a folder or a zip."""
    from wayside.replays.recording import viewer_of
    from wayside.replays.replay import Replay, film, pick_source

    [seed] = seed_range(seed, 1)
    players = load_players(Words([policy] if against is None else [policy, against], [on]), domain, options, acting)
    first = next(iter(players.values()))
    viewer_of(first.domain)
    source = pick_source(open_scenario(first.domain, on, first.options), str(on), pick)
    return Replay(source.name, seed, [film(label, player, source, seed) for label, player in players.items()])


def load_policy(
    policy: str | Path, *, options: Options = (), domain: str | Domain | None = None, acting: Acting | None = None
) -> NetworkPolicy:
    """Open a run, a checkpoint, an export or a shipped policy. It keeps its options, with these changes."""
    network = load_player(policy, domain, options, acting).network
    if network is None:
        raise InputError(f"{policy}: is not a trained policy, so there is nothing to load; pass its name instead")
    return network


def make(
    scenarios: Scenarios,
    *,
    options: Mapping[str, Any] | None = None,
    domain: str | Domain | None = None,
    render_mode: str | None = None,
) -> "ParallelView":
    """The scenarios as a PettingZoo `ParallelEnv`."""
    from wayside.views import parallel_env

    opened = local_copy(str(scenarios)) if is_uri(scenarios) else scenarios
    return parallel_env(opened, domain, render_mode, **(options or {}))


def _listed(given: Any) -> list[Any]:
    return [*given] if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _counting(progress: bool) -> AbstractContextManager[Progress | None]:
    if not progress:
        return nullcontext()
    from wayside.cli.episode_progress import counting

    return counting()
