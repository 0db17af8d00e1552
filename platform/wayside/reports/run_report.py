"""`wayside report`: a run's curves, and its policy played beside the baselines."""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from wayside.cli.outputs import check_output_file, writing
from wayside.cli.terminal import printable
from wayside.evaluate import metric_means
from wayside.judging.lineup import open_scenarios
from wayside.judging.matches import Results, play_all
from wayside.judging.pareto import trace_front
from wayside.player import Player, files_of, find_export, load_player
from wayside.reports import sections
from wayside.reports.history import read_history
from wayside_envs.contract import Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path

REPORT_FILE = "report.html"
POLICY_LABEL = "this policy"
MOST_AGENTS = 1000


def write_report(arguments: Namespace) -> None:
    run = arguments.run
    out, history = arguments.out or run / REPORT_FILE, read_history(run)
    check_output_file(out, files_of(run) + [user_path(scenario) for scenario in arguments.on])
    facts = [*history.facts, f"{history.decisions:,} decisions"]
    export, cause = find_export(run), "The run has no checkpoint yet."
    try:
        player = load_player(export, arguments.domain, arguments.option) if export else None
    except InputError as error:
        # Where the user asked for no play in particular, the curves are still worth having.
        if arguments.on or arguments.domain or arguments.option:
            raise
        player, cause = None, str(error)
    if player is None or export is None:
        print(printable(f"The report has only the learning curves. {cause}"), file=sys.stderr)
        parts = [sections.learning(history), sections.section("The policy was not played", cause)]
    else:
        sources = open_scenarios(player, arguments.on) if arguments.on else _quick_scenarios(player)
        seeds = range(arguments.seed, arguments.seed + arguments.episodes)
        verdict, *details = _judge(player, sources, seeds, arguments.workers)
        parts = [verdict, sections.learning(history), *details]
        facts.append(_which_policy(run, export))
    content = sections.whole_page(f"{history.name}: {run.resolve().name}", facts, parts)
    with writing(out):
        out.write_bytes(content)
    print(printable(f"The report is in {out}"))


def _quick_scenarios(player: Player) -> dict[str, Source]:
    """The built-in ones without the very large."""
    sources = open_scenarios(player, [f"{player.domain.name}/{name}" for name in player.domain.scenarios])
    if not sources:
        raise InputError(f"the domain {player.domain.name} has no built-in scenarios; name some with --on")
    most = max(MOST_AGENTS, min(source.max_agents for source in sources.values()))
    return {name: source for name, source in sources.items() if source.max_agents <= most}


def _judge(player: Player, sources: Mapping[str, Source], seeds: Sequence[int], workers: int | None) -> list[Markup]:
    domain = player.domain
    rules = {f"{domain.name}/{name}": player._replace(factory=rule) for name, rule in domain.baselines.items()}
    results = play_all({POLICY_LABEL: player, **rules}, sources, seeds, workers, appraise=False)
    parts = [sections.verdict(results), sections.scaling(results)]
    if domain.penalties:
        parts.append(sections.penalties(results, domain.penalties))
    if len(domain.objectives) > 1:
        parts.append(_front(player, sources, results, workers))
    return parts


def _front(player: Player, sources: Mapping[str, Source], results: Results, workers: int | None) -> Markup:
    """On the scenario with the most agents, beside the policy and the best baseline under the usual weights."""
    name = results.scenarios[results.agents().argmax()]
    own, *rules = (
        (policy, metric_means([row for row in results.rows(policy) if row["scenario"] == name]))
        for policy in results.policies
    )
    best = sorted(rules, key=lambda rule: rule[1]["score"])[-1:]
    marks = {sections.USUAL_WEIGHTS: own[1], **dict(best)}
    points = trace_front(player, {name: sources[name]}, results.seeds, workers)
    return sections.front(points, marks, f"{name}, {sections.seeds_text(results.seeds)}")


def _which_policy(run: Path, export: Path) -> str:
    return "the best checkpoint" if export.parent == run else f"the latest checkpoint, {export.parent.name}"
