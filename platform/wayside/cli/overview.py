"""`wayside bench` and `wayside list`: how fast the domains are, and what they offer."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wayside.cli.messages import warn
from wayside.cli.parameters import complete_scenario, file_option
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside_envs.contract import Domain, Source


def bench(
    domain: Annotated[str | None, Argument(metavar="DOMAIN", help="By default, all that have a benchmark.")] = None,
    agents: Annotated[
        list[int] | None, Option(metavar="N...", min=1, max=10**6, help="By default, the domain's usual sizes.")
    ] = None,
    scenario: Annotated[
        list[str] | None,
        Option(metavar="SCENARIO...", help="Time these in place of the usual sizes.", autocompletion=complete_scenario),
    ] = None,
    simulator: Annotated[bool, Option("--simulator", help="Time only the simulator, and no learning.")] = False,
    seconds: Annotated[float, Option(metavar="S", min=0.01, max=3600, help="For each measurement.")] = 10.0,
    json: Annotated[str | None, file_option("Write the figures.")] = None,
) -> None:
    """Measure speed beside the peers."""
    from wayside.storage.outputs import check_outputs, resolved

    check_outputs([json], map(resolved, scenario or []))
    cases = _bench_cases(domain, agents or [], scenario or [])
    from wayside.bench import run

    run.bench(cases, seconds, json, learning=not simulator)


def list_names() -> None:
    """Show the configs, scenarios and policies that have names."""
    from wayside.cli.terminal import print_table
    from wayside.config import shipped_configs
    from wayside.player import baselines_of, find_export, shipped_policies
    from wayside_envs.registry import domain_names, load_domain

    domains = [load_domain(name) for name in domain_names()]
    configs: dict[str, str] = {}
    sweeps: dict[str, str] = {}
    for name, path in shipped_configs().items():
        (sweeps if name.startswith("sweep-") else configs)[name] = _first_comment(path)
    scenarios = {f"{domain.name}/{name}": text for domain in domains for name, text in domain.scenarios.items()}
    rules = {name: rule for domain in domains for name, rule in baselines_of(domain).items()}
    policies = {name: (rule.__doc__ or "").strip().partition("\n")[0] for name, rule in rules.items()}
    policies |= {name: "A trained network." for domain in domains for name in shipped_policies(domain)}
    policies |= {str(run): "A run of yours." for run in sorted(Path("runs").glob("*")) if find_export(run)}
    for title, described in {"config": configs, "sweep": sweeps, "scenario": scenarios, "policy": policies}.items():
        print_table([title, ""], described.items(), numbers=False)


def _bench_cases(name: str | None, sizes: list[int], scenarios: list[str]) -> list[tuple["Domain", "Source"]]:
    from wayside.judging.lineup import open_scenario
    from wayside_envs.contract import Domain
    from wayside_envs.registry import domain_names, load_domain

    named = [load_domain(own) for own in ([name] if name else domain_names())]
    domains = [domain for domain in named if type(domain).bench_source is not Domain.bench_source]
    if not domains:
        raise InputError(f"there is no benchmark for {', '.join(domain.name for domain in named)}")
    if len(domains) > 1 and scenarios:
        raise InputError(f"--scenario is for one domain; name one of {', '.join(domain.name for domain in domains)}")
    cases = [(domains[0], source) for scenario in scenarios for source in open_scenario(domains[0], scenario)]
    for domain in domains:
        for agents in sizes or (() if scenarios else domain.bench_agents):
            try:
                cases.append((domain, domain.bench_source(agents)))
            except ValueError as error:
                if name:
                    raise InputError(f"--agents: {domain.name} has no benchmark of {agents:,} agents") from error
                warn(f"Leaving out {domain.name}, which has no benchmark of {agents:,} agents")
    return cases


def _first_comment(path: Path) -> str:
    lines = path.read_text(encoding="utf-8").splitlines()
    return next((line.lstrip("# ") for line in lines if line.startswith("#")), "")
