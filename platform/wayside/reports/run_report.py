"""The report on a run: its curves, and its policy played beside the baselines."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from wayside.judging.advice import AdviceError
from wayside.judging.lineup import Scenarios, open_scenarios
from wayside.judging.matches import Progress, Results, play_all
from wayside.judging.pareto import trace_front
from wayside.judging.statistics import metric_means
from wayside.player import Options, Player, fetched, find_export, load_player
from wayside.policy.description import Acting
from wayside.reports import sections
from wayside.reports.history import History
from wayside_envs.contract import Domain, Source
from wayside_envs.errors import InputError

POLICY_LABEL = "this policy"
MOST_AGENTS = 1000


def report_page(
    run: str | Path,
    history: History,
    seeds: Sequence[int],
    *,
    on: Sequence[Scenarios] = (),
    options: Options = (),
    domain: str | Domain | None = None,
    acting: Acting | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    explain: Callable[[InputError], str] = str,
) -> bytes:
    """If the policy cannot be played, the page has the curves, and what `explain` makes of the reason."""
    facts = [*history.facts, f"{history.decisions:,} decisions"]
    with fetched(run) as folder:
        title, export = f"{history.name}: {folder.resolve().name}", find_export(folder)
    try:
        if export is None:
            raise InputError("The run has no checkpoint yet.")
        player = load_player(run, domain, options, acting)
    except InputError as error:
        # Where the user asked for no play in particular, the curves are still worth having.
        if export and (on or domain or options or acting):
            raise
        parts = [sections.learning(history), sections.section("The policy was not played", explain(error))]
        return sections.whole_page(title, facts, parts)
    sources = open_scenarios(player, on) if on else _quick_scenarios(player)
    verdict, *details = _judge(player, sources, seeds, workers, progress)
    facts.append("the best checkpoint" if export.parent == folder else f"the latest checkpoint, {export.parent.name}")
    facts += [f"{player.network.acting} actions"] if player.network else []
    return sections.whole_page(title, facts, [verdict, sections.learning(history), *details])


def _quick_scenarios(player: Player) -> dict[str, Source]:
    """The built-in ones without the very large."""
    domain = player.domain
    if not domain.scenarios:
        raise AdviceError(f"the domain {domain.name} has no built-in scenarios; name some, as in", on="FILE")
    sources = open_scenarios(player, [f"{domain.name}/{name}" for name in domain.scenarios])
    most = max(MOST_AGENTS, min(source.max_agents for source in sources.values()))
    return {name: source for name, source in sources.items() if source.max_agents <= most}


def _judge(
    player: Player, sources: Mapping[str, Source], seeds: Sequence[int], workers: int | None, progress: Progress | None
) -> list[Markup]:
    domain = player.domain
    fit = domain.baselines_under(player.options)
    rules = {f"{domain.name}/{name}": player._replace(factory=rule) for name, rule in fit.items()}
    results = play_all({POLICY_LABEL: player, **rules}, sources, seeds, workers, appraise=False, progress=progress)
    parts = [sections.verdict(results), sections.scaling(results)]
    if domain.penalties:
        parts.append(sections.penalties(results, domain.penalties))
    if len(domain.objectives) > 1:
        parts.append(_front(player, sources, results, workers, progress))
    return parts


def _front(
    player: Player, sources: Mapping[str, Source], results: Results, workers: int | None, progress: Progress | None
) -> Markup:
    """On the scenario with the most agents, beside the policy and the best baseline under the usual weights."""
    name = results.scenarios[results.agents().argmax()]
    own, *rules = (
        (policy, metric_means([row for row in results.rows(policy) if row["scenario"] == name]))
        for policy in results.policies
    )
    best = sorted(rules, key=lambda rule: rule[1]["score"])[-1:]
    marks = {sections.USUAL_WEIGHTS: own[1], **dict(best)}
    points = trace_front(player, {name: sources[name]}, results.seeds, workers, progress)
    return sections.front(points, marks, f"{name}, {sections.seeds_text(results.seeds)}")
