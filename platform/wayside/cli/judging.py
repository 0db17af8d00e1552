"""`wayside evaluate`, `compare`, `report`, `replay` and `export`."""

import re
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

import wayside
from wayside.cli.messages import in_flags, say, warn
from wayside.cli.parameters import (
    MAX_SEED,
    SCENARIO_HELP,
    Acting,
    DomainName,
    Episodes,
    Options,
    Policy,
    Scenario,
    Seed,
    Workers,
    complete_either,
    complete_policy,
    complete_scenario,
    file_option,
)

REPORT_FILE = "report.html"

On = Annotated[
    list[str] | None,
    Option(metavar="SCENARIO...", help="Files, folders, zips or names.", autocompletion=complete_scenario),
]


def evaluate(
    policy: Policy,
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO", help=SCENARIO_HELP, autocompletion=complete_scenario)],
    episodes: Episodes = 1,
    seed: Seed = 0,
    json: Annotated[str | None, file_option("Write each episode and the summary.")] = None,
    save_actions: Annotated[str | None, file_option("Write each episode's actions.", metavar="DIR")] = None,
    pareto: Annotated[str | None, file_option("Also play a grid of weights, and plot the front as HTML.")] = None,
    workers: Workers = None,
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Score a policy on scenarios."""
    from wayside.storage.outputs import as_json, write_output

    _check_outputs([json, pareto], [policy], scenarios)
    result = wayside.evaluate_policy(
        policy,
        scenarios,
        episodes=episodes,
        seed=seed,
        options=options or (),
        domain=domain,
        acting=acting,
        workers=workers,
        save_actions=save_actions,
        pareto=bool(pareto),
        progress=True,
    )
    for table in result.tables():
        table.print()
    if json:
        write_output(json, as_json(result.to_dict()))
    if pareto:
        from wayside.reports.sections import front_page

        write_output(pareto, front_page(result))


def compare(
    words: Annotated[
        list[str],
        Argument(
            metavar="POLICY",
            help="Runs, exports or names; without --on, the scenarios too.",
            autocompletion=complete_either,
        ),
    ],
    on: On = None,
    episodes: Episodes = 10,
    seed: Seed = 0,
    metric: Annotated[str, Option(metavar="NAME", help="What to compare.")] = "score",
    checkpoints: Annotated[bool, Option("--checkpoints", help="Play every checkpoint of each run.")] = False,
    json: Annotated[str | None, file_option("Write the statistics and each episode.")] = None,
    csv: Annotated[str | None, file_option("Write a line for each policy and each pair.")] = None,
    episodes_csv: Annotated[str | None, file_option("Write a line for each episode.")] = None,
    workers: Workers = None,
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Play several policies on the same episodes, and compare them."""
    from wayside.judging.comparison import as_csv, statistics_csv
    from wayside.judging.lineup import tell_apart
    from wayside.storage.outputs import as_json, write_output

    policies, scenarios = (words, on) if on else tell_apart(words, domain)
    _check_outputs([json, csv, episodes_csv], policies, scenarios)
    result = wayside.compare(
        policies,
        scenarios,
        episodes=episodes,
        seed=seed,
        metric=metric,
        checkpoints=checkpoints,
        options=options or (),
        domain=domain,
        acting=acting,
        workers=workers,
        progress=True,
    )
    for table in result.tables():
        table.print()
    for note in result.notes():
        say(note)
    if json:
        write_output(json, as_json(result.to_dict()))
    if csv:
        write_output(csv, statistics_csv(result.to_dict()))
    if episodes_csv:
        write_output(episodes_csv, as_csv(result.episodes))


def report(
    run: Annotated[str, Argument(metavar="RUN", help="The folder of a run or of a sweep's trial, finished or not.")],
    out: Annotated[str | None, file_option(f"By default, {REPORT_FILE} in the run's folder.")] = None,
    on: On = None,
    episodes: Episodes = 4,
    seed: Annotated[int, Option(metavar="S", min=0, max=MAX_SEED, help="The first seed.")] = 10**5,
    workers: Workers = None,
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Write a page about a run and its policy."""
    from wayside.cli.episode_progress import counting
    from wayside.judging.lineup import seed_range
    from wayside.reports.history import read_history
    from wayside.reports.run_report import report_page
    from wayside.storage.outputs import write_output
    from wayside.storage.paths import locate

    def explain(obstacle: Exception) -> str:
        warn(f"The report has only the learning curves. {in_flags(obstacle)}")
        return in_flags(obstacle)

    history, out = read_history(run), out or str(locate(run) / REPORT_FILE)
    _check_outputs([out], [run], on or [])
    with counting() as count:
        page = report_page(
            run,
            history,
            seed_range(seed, episodes),
            on=on or (),
            options=options or (),
            domain=domain,
            acting=acting,
            workers=workers,
            progress=count,
            explain=explain,
        )
    write_output(out, page)
    say(f"The report is in {out}")


def replay(
    policy: Policy,
    scenario: Scenario,
    against: Annotated[
        str | None, Option(metavar="POLICY", help="A second policy, side by side.", autocompletion=complete_policy)
    ] = None,
    seed: Seed = 0,
    out: Annotated[str | None, file_option("Ending in .html or .gif. By default, a new replay-SCENARIO.html.")] = None,
    pick: Annotated[str | None, Option(metavar="NAME", help="One of the scenarios of a folder or a zip.")] = None,
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Write a page or a GIF that plays an episode on the map."""
    from wayside.evaluate import print_comparison
    from wayside.judging.names import unique_name
    from wayside.replays.replay import format_of
    from wayside.storage.paths import locate

    if out:
        format_of(out)
    _check_outputs([out], filter(None, [policy, against]), [scenario])
    result = wayside.replay(
        policy, scenario, against=against, seed=seed, pick=pick, options=options or (), domain=domain, acting=acting
    )
    stem = "replay-" + re.sub(r"[^A-Za-z0-9_]+", "-", result.scenario)[:100]
    out = out or unique_name(stem, lambda name: locate(name).exists(), ending=".html")
    size = result.save(out)
    print_comparison({label: [metrics] for label, metrics in result.metrics.items()})
    say(f"Wrote {locate(out)} ({size / 1e6:.2f} MB)")


def export(
    policy: Policy,
    folder: Annotated[str, Argument(metavar="DIR", help="A folder that does not exist yet.")],
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Write a policy out, for rail as a Flatland submission."""
    from wayside.judging.export import export_policy

    export_policy(policy, folder, options=options or (), domain=domain, acting=acting)


def _check_outputs(outputs: Iterable[str | None], policies: Iterable[str], scenarios: Iterable[str]) -> None:
    from wayside.player import files_of
    from wayside.storage.outputs import check_outputs, resolved

    check_outputs(outputs, [*map(resolved, scenarios), *(file for policy in policies for file in files_of(policy))])
