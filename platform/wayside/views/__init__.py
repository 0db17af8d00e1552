"""Any domain through the usual interfaces. Each function takes a built-in name, a path or a generator's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayside.document import Document
from wayside.judging.lineup import open_scenario
from wayside_envs.contract import Domain, Settings, Source
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_of, load_domain

if TYPE_CHECKING:
    from pettingzoo import AECEnv

    from wayside.views.controller import ControllerEnv
    from wayside.views.parallel import ParallelView
    from wayside.views.rllib import RLlibEnv

Scenarios = str | Path | Mapping[str, Any]


def parallel_env(
    scenarios: Scenarios, domain: str | Domain | None = None, render_mode: str | None = None, **options: Any
) -> "ParallelView":
    """A PettingZoo `ParallelEnv`."""
    from wayside.views.parallel import ParallelView

    return ParallelView(*_open(scenarios, domain, options), render_mode)


def aec_env(
    scenarios: Scenarios, domain: str | Domain | None = None, render_mode: str | None = None, **options: Any
) -> "AECEnv":
    """A PettingZoo `AECEnv`."""
    from pettingzoo.utils import parallel_to_aec

    return parallel_to_aec(parallel_env(scenarios, domain, render_mode, **options))


def gymnasium_env(
    scenarios: Scenarios, domain: str | Domain | None = None, render_mode: str | None = None, **options: Any
) -> "ControllerEnv":
    """A Gymnasium `Env` that decides for one agent at a time."""
    from wayside.views.controller import ControllerEnv

    return ControllerEnv(*_open(scenarios, domain, options), render_mode)


def rllib_env(
    scenarios: Scenarios, domain: str | Domain | None = None, masks: bool = False, **options: Any
) -> "RLlibEnv":
    """An RLlib `MultiAgentEnv`."""
    from wayside.views.rllib import RLlibEnv

    return RLlibEnv(*_open(scenarios, domain, options), masks=masks)


def _open(
    scenarios: Scenarios, domain: str | Domain | None, given: dict[str, Any]
) -> tuple[Domain, list[Source], Settings]:
    if isinstance(domain, str):
        domain = load_domain(domain)
    elif domain is None and isinstance(scenarios, str):
        domain = domain_of(scenarios)
    if domain is None:
        raise InputError(f"{scenarios}: not a name such as rail/small, so give its domain too, as in domain='rail'")
    with Document("options", given).checking(domain.options, ()):
        options = domain.options.model_validate(given)
    return domain, open_scenario(domain, scenarios, options), options
