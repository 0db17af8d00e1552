"""`wayside serve` and `wayside agent`."""

from typing import Annotated

from typer import Argument, Option

from wayside.cli.messages import say, warn
from wayside.cli.parameters import Acting, DomainName, Options, Scenario, Seed, complete_policy, complete_scenario
from wayside.serving.limits import Limits
from wayside_envs.errors import InputError


def serve(
    scenarios: Annotated[
        list[str],
        Argument(
            metavar="SCENARIO",
            help="A name such as rail/small, a domain for all its names, or a path.",
            autocompletion=complete_scenario,
        ),
    ],
    host: Annotated[str, Option(help="Beyond loopback, WAYSIDE_TOKEN must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_memory: Annotated[
        float, Option(metavar="GB", min=0.001, max=10**6, help="For all episodes together.")
    ] = Limits.memory_gb,
    max_episodes: Annotated[int, Option(metavar="N", min=1, max=10**5, help="Held at once.")] = Limits.episodes,
    idle_seconds: Annotated[
        float, Option(metavar="S", min=0.01, max=10**6, help="An episode expires after this long without a request.")
    ] = Limits.idle_seconds,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Serve scenarios by the OpenEnv protocol."""
    try:
        from wayside.serving import run
    except ModuleNotFoundError as error:
        raise InputError(f"serving needs {error.name}: pip install 'wayside[serve]'") from error

    limits = Limits(max_memory, max_episodes, idle_seconds)
    run.serve(scenarios, host=host, port=port, assignments=options or (), domain_name=domain, limits=limits)


def agent(
    scenario: Scenario,
    policy: Annotated[
        str | None,
        Option(
            help="A run, an export or a name. By default, the model that API_BASE_URL and MODEL_NAME name.",
            autocompletion=complete_policy,
        ),
    ] = None,
    url: Annotated[str | None, Option(help="Play on this server, such as http://127.0.0.1:8000.")] = None,
    seed: Seed = 0,
    max_steps: Annotated[int | None, Option(metavar="N", min=1, help="Stop after this many steps.")] = None,
    acting: Acting = None,
    options: Options = None,
    domain: DomainName = None,
) -> None:
    """Print each step of a policy's or a language model's episode."""
    from wayside.llm.run import play_episode

    play_episode(
        scenario,
        policy,
        url=url,
        seed=seed,
        max_steps=max_steps,
        assignments=options or (),
        domain_name=domain,
        acting=acting,
        on_line=say,
        on_note=warn,
    )
