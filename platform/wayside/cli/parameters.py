"""The arguments that several commands share, and what a shell completes them to."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

if TYPE_CHECKING:
    from wayside_envs.contract import Domain

LIST_OPTIONS = "--on", "--agents", "--scenario"
MAX_EPISODES, MAX_SEED = 10**6, 2**31


class ListOptionsCommand(TyperCommand):
    """Reads `--on A B` as `--on A --on B`, since Typer gives an option a fixed number of values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        option = None
        for index, word in enumerate(args):
            if word == "--":
                words += args[index:]
                break
            if word.startswith("-"):
                if option and words[-1] == option and not ctx.resilient_parsing:
                    ctx.fail(f"Option '{option}' requires an argument.")
                option = word if word in LIST_OPTIONS else None
            elif option and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(ctx, words)


def complete_config(incomplete: str) -> list[str]:
    """Without a match here or below, the shell offers files."""
    from importlib.resources import files

    names = [
        file.name.removesuffix(".yaml") for file in files("wayside_configs").iterdir() if file.name.endswith(".yaml")
    ]
    return sorted(name for name in names if name.startswith(incomplete))


def complete_policy(incomplete: str) -> list[str]:
    domain = _domain_of(incomplete)
    return _matching(domain, [*domain.baselines, *domain.pretrained], incomplete) if domain else []


def complete_scenario(incomplete: str) -> list[str]:
    domain = _domain_of(incomplete)
    return _matching(domain, domain.scenarios, incomplete) if domain else []


def complete_either(incomplete: str) -> list[str]:
    return complete_policy(incomplete) + complete_scenario(incomplete)


def _domain_of(incomplete: str) -> "Domain | None":
    from wayside_envs.registry import domain_of

    return domain_of(incomplete)


def _matching(domain: "Domain", names: Iterable[str], incomplete: str) -> list[str]:
    return [full for name in names if (full := f"{domain.name}/{name}").startswith(incomplete)]


def file_option(text: str, metavar: str = "FILE") -> Any:
    """Its value stays text, since a `Path` would spoil a storage URI."""
    return Option(metavar=metavar, help=text)


POLICY_HELP = "A run, a checkpoint, an export, or a name such as rail/pretrained."
SCENARIO_HELP = "A file, a folder, a zip, or a name such as rail/small."

Policy = Annotated[str, Argument(metavar="POLICY", help=POLICY_HELP, autocompletion=complete_policy)]
Scenario = Annotated[str, Argument(metavar="SCENARIO", help=SCENARIO_HELP, autocompletion=complete_scenario)]
Episodes = Annotated[int, Option(metavar="N", min=1, max=MAX_EPISODES, help="For each scenario.")]
Seed = Annotated[int, Option(metavar="S", min=0, max=MAX_SEED, help="The first seed. Seed 0 of a file is as saved.")]
Workers = Annotated[
    int | None,
    Option(metavar="N", min=1, max=10**4, help="The most processes that play. By default, one for each core."),
]
Options = Annotated[list[str] | None, Option("--option", metavar="key=value", help="Set one of the domain's options.")]
DomainName = Annotated[
    str | None, Option("--domain", metavar="NAME", help="The domain's name, or MODULE:NAME if it is not installed.")
]
Acting = Annotated[
    Literal["likeliest", "sampled"] | None,
    Option(help="How a trained policy picks its actions. By default, in the way that it has stored."),
]
