"""What each command of `wayside` does. Only those that train or submit import Ray or torch."""

import pkgutil
import shutil
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from wayside.cli.episode_progress import counting
from wayside.cli.outputs import as_json, check_output_file, check_output_files, check_output_folder, writing
from wayside.cli.terminal import print_table
from wayside.config import load_experiment, shipped_configs
from wayside.evaluate import play_episodes, print_comparison, print_scenarios, summarize
from wayside.judging.lineup import Words, load_players
from wayside.player import files_of, find_export, load_player
from wayside_envs.contract import Domain
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import domain_names, load_domain, open_sources


def run_train(arguments: Namespace) -> None:
    started = time.monotonic()
    experiment = load_experiment(arguments.config, arguments.rest)
    from wayside.training.loop import train

    train(experiment, arguments.out, started, arguments.resume)


def run_submit(arguments: Namespace) -> None:
    from wayside.cluster.bundle import pack
    from wayside.cluster.submit import run_job
    from wayside.storage.paths import refuse_secret

    if arguments.resume and not arguments.out:
        raise InputError("--resume needs --out, to name the folder on the cluster")
    refuse_secret(arguments.out or "")
    options = ([f"--out={arguments.out}"] if arguments.out else []) + (["--resume"] if arguments.resume else [])
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "job.zip"
        command = pack(arguments.config, arguments.rest, archive)
        sys.exit(run_job(arguments.address, [*command, *options], archive))


def run_sweep(arguments: Namespace) -> None:
    from wayside.sweep.config import Sweep

    sweep = Sweep(arguments.config, arguments.rest)
    from wayside.sweep import run

    run.run_sweep(sweep, arguments.out, arguments.resume)


def run_evaluate(arguments: Namespace) -> None:
    [player] = load_players(Words([arguments.policy], arguments.rest), arguments.domain, arguments.option).values()
    domain, options, factory = player
    if arguments.pareto and len(domain.objectives) < 2:
        raise InputError(f"--pareto: the domain {domain.name} has no objectives that trade against each other")
    sources = [source for scenarios in arguments.rest for source in open_sources(domain, scenarios, options)]
    inputs = [*map(user_path, arguments.rest), *files_of(arguments.policy)]
    check_output_files([arguments.json, arguments.pareto], inputs)
    if arguments.save_actions:
        check_output_folder(arguments.save_actions)

    seeds, rows = range(arguments.seed, arguments.seed + arguments.episodes), []
    with counting(len(sources) * len(seeds)) as add:
        for row in play_episodes(domain, options, factory, sources, seeds, arguments.save_actions):
            rows.append(row)
            add(1)
    if len(sources) > 1:
        print_scenarios(rows, len(seeds))
    print_comparison({arguments.policy: rows}, domain.score_range)
    found: dict[str, object] = {"episodes": rows, "summary": summarize(rows, domain.score_range)}
    if arguments.pareto:
        from wayside.cli.comparing import write_front

        found["pareto"] = write_front(arguments.policy, player, sources, rows, seeds, arguments.pareto)
    if arguments.json:
        with writing(arguments.json):
            arguments.json.write_bytes(as_json(found))


def run_compare(arguments: Namespace) -> None:
    from wayside.cli.comparing import run_comparison

    run_comparison(arguments)


def run_report(arguments: Namespace) -> None:
    from wayside.reports.run_report import write_report

    write_report(arguments)


def run_serve(arguments: Namespace) -> None:
    from wayside.serving.limits import Limits

    try:
        from wayside.serving.run import serve
    except ModuleNotFoundError as error:
        raise InputError(f"serving needs {error.name}: pip install 'wayside[serve]'") from error

    serve(
        arguments.rest,
        host=arguments.host,
        port=arguments.port,
        assignments=arguments.option,
        domain_name=arguments.domain,
        limits=Limits(episodes=arguments.max_episodes, idle_seconds=arguments.idle_seconds),
    )


def run_agent(arguments: Namespace) -> None:
    import os
    import sys

    from wayside.cli.terminal import printable
    from wayside.llm.run import play_episode

    try:
        play_episode(
            arguments.scenario,
            arguments.policy,
            url=arguments.url,
            seed=arguments.seed,
            max_steps=arguments.max_steps,
            assignments=arguments.option,
            domain_name=arguments.domain,
            on_line=lambda line: print(printable(line), flush=True),
            on_note=lambda note: print(printable(note), file=sys.stderr),
        )
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def run_replay(arguments: Namespace) -> None:
    from wayside.replays.replay import replay

    replay(arguments)


def run_export(arguments: Namespace) -> None:
    domain, folder = load_player(arguments.policy).domain, arguments.folder
    if domain.exporter is None:
        raise InputError(f"{arguments.policy}: the domain {domain.name} has no format to export to")
    is_named = arguments.policy in [f"{domain.name}/{name}" for name in (*domain.baselines, *domain.pretrained)]
    stored = None if is_named else find_export(user_path(arguments.policy))
    with writing(folder):
        if folder.exists():
            raise InputError(f"{folder}: already exists, and export never overwrites anything; name a new folder")
        folder.mkdir(parents=True)
        try:
            pkgutil.resolve_name(domain.exporter)(stored or arguments.policy, folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def run_bench(arguments: Namespace) -> None:
    named = [load_domain(name) for name in ([arguments.domain] if arguments.domain else domain_names())]
    domains = [domain for domain in named if type(domain).bench_source is not Domain.bench_source]
    if not domains:
        raise InputError(f"there is no benchmark for {', '.join(domain.name for domain in named)}")
    if len(domains) > 1 and arguments.scenario:
        raise InputError(f"--scenario is for one domain; name one of {', '.join(domain.name for domain in domains)}")
    if arguments.json:
        check_output_file(arguments.json, [])
    cases = [(domains[0], source) for name in arguments.scenario for source in open_sources(domains[0], name)]
    for domain in domains:
        for agents in arguments.agents or (() if arguments.scenario else domain.bench_agents):
            try:
                cases.append((domain, domain.bench_source(agents)))
            except (InputError, ValueError) as error:
                if arguments.domain:
                    raise InputError(f"--agents: {domain.name} has no benchmark of {agents:,} agents") from error
                print(f"Leaving out {domain.name}, which has no benchmark of {agents:,} agents", file=sys.stderr)
    from wayside.bench.run import bench

    bench(cases, arguments.seconds, arguments.json, learning=not arguments.simulator)


def run_list(arguments: Namespace) -> None:
    domains = [load_domain(name) for name in domain_names()]
    configs: dict[str, str] = {}
    sweeps: dict[str, str] = {}
    for name, path in shipped_configs().items():
        (sweeps if name.startswith("sweep-") else configs)[name] = _first_comment(path)
    scenarios = {f"{domain.name}/{name}": text for domain in domains for name, text in domain.scenarios.items()}
    policies = {
        f"{domain.name}/{name}": (rule.__doc__ or "").strip().partition("\n")[0]
        for domain in domains
        for name, rule in domain.baselines.items()
    }
    policies |= {f"{domain.name}/{name}": "A trained network." for domain in domains for name in domain.pretrained}
    policies |= {str(run): "A run of yours." for run in sorted(Path("runs").glob("*")) if find_export(run)}
    for title, described in {"config": configs, "sweep": sweeps, "scenario": scenarios, "policy": policies}.items():
        print_table([title, ""], described.items(), numbers=False)


def _first_comment(path: Path) -> str:
    lines = path.read_text(encoding="utf-8").splitlines()
    return next((line.lstrip("# ") for line in lines if line.startswith("#")), "")
