"""`wayside compare`, and the part of `wayside evaluate` that `--pareto` adds."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wayside.cli.outputs import as_json, check_output_files, writing
from wayside.cli.terminal import printable
from wayside.evaluate import metric_means
from wayside.judging.comparison import as_csv, compare, print_findings, statistics_csv
from wayside.judging.lineup import Words, load_players, open_scenarios, tell_apart, with_checkpoints
from wayside.judging.matches import play_all
from wayside.judging.pareto import print_front, trace_front
from wayside.launcher import on_cluster
from wayside.player import Player, as_assignment, files_of
from wayside_envs.contract import Source
from wayside_envs.paths import user_path


def run_comparison(arguments: Namespace) -> None:
    words = Words(arguments.rest, arguments.on) if arguments.on else tell_apart(arguments.rest, arguments.domain)
    inputs = [*map(user_path, words.scenarios), *(file for policy in words.policies for file in files_of(policy))]
    if arguments.checkpoints:
        words = words._replace(policies=with_checkpoints(words.policies))
    players = load_players(words, arguments.domain, arguments.option)
    first = next(iter(players.values()))
    sources = open_scenarios(first, words.scenarios)
    outputs = [_lasting(path) for path in (arguments.json, arguments.csv, arguments.episodes_csv)]
    check_output_files(outputs, inputs)

    seeds = range(arguments.seed, arguments.seed + arguments.episodes)
    results = play_all(players, sources, seeds, arguments.workers, metric=arguments.metric, cluster=on_cluster())
    found = compare(results, arguments.metric)
    episodes = [{"policy": policy, **row} for policy in players for row in results.rows(policy)]
    options, defaults = (own.model_dump(mode="json") for own in (first.options, first.domain.options()))
    whole = {"domain": first.domain.name, "options": options, **found, "episodes": episodes}
    for path, content in zip(outputs, [as_json(whole), statistics_csv(found), as_csv(episodes)], strict=True):
        if path:
            with writing(path):
                path.write_bytes(content)
    print_findings(found)
    changed = " ".join(as_assignment(key, value) for key, value in options.items() if value != defaults[key])
    played = f"the same {len(sources) * len(seeds):,} episodes" if len(episodes) > len(players) else "one episode"
    print(printable(f"Each policy played {played}{f', with the options {changed}' if changed else ''}."))


def write_front(
    label: str, player: Player, sources: Sequence[Source], rows: Sequence[Mapping[str, Any]], seeds: range, out: Path
) -> list[dict[str, Any]]:
    """Print the table, write the page and return the points. `rows` are the episodes under the policy's own options."""
    from wayside.reports import sections

    points = trace_front(player, {str(index): source for index, source in enumerate(sources)}, seeds)
    print_front(points)
    played = sources[0].name if len(sources) == 1 else f"{len(sources)} scenarios"
    front = sections.front(
        points, {sections.USUAL_WEIGHTS: metric_means(rows)}, f"{played}, {sections.seeds_text(seeds)}"
    )
    with writing(out):
        out.write_bytes(sections.whole_page(label, [f"domain {player.domain.name}", played], [front]))
    return [point._asdict() for point in points]


def _lasting(path: Path | None) -> Path | None:
    """Ray deletes a job's working directory, so there a relative path starts where those of runs do."""
    if path is None or not on_cluster():
        return path
    from wayside.storage.paths import locate

    return locate(path).local
