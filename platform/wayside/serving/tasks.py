"""The scenarios on offer, by name. They are opened once, so a client's words never reach a file or an import."""

import threading
from collections.abc import Sequence
from typing import Any

from wayside.judging.lineup import open_scenario
from wayside.judging.names import unique_name
from wayside.player import read_options
from wayside_envs.contract import Domain, Settings, Source
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_names, load_domain, suggest


class Tasks:
    def __init__(self, domain: Domain, options: Settings, scenarios: Sequence[str]) -> None:
        """A domain's name stands for all its built-in scenarios."""
        self.domain, self.options = domain, options
        self.sources: dict[str, Source] = {}
        self._drawing = threading.Lock()
        built_in = [f"{domain.name}/{name}" for name in domain.scenarios]
        for name in dict.fromkeys(each for word in scenarios for each in (built_in if word == domain.name else [word])):
            for source in open_scenario(domain, name, options):
                stem = (name if name in built_in else source.name).removeprefix(f"{domain.name}/")
                self.sources[unique_name(stem, self.sources.__contains__)] = source
        if not self.sources:
            raise InputError(f"the domain {domain.name} has no built-in scenario")

    def find(self, name: str | None) -> str:
        """The task of this name, with or without the domain's prefix. No name means the first."""
        task = next(iter(self.sources)) if name is None else name.removeprefix(f"{self.domain.name}/")
        if task not in self.sources:
            raise InputError(f"unknown task {name!r:.80}{suggest(task, [*self.sources]):.400}")
        return task

    def draw(self, task: str, seed: int) -> Any:
        with self._drawing:  # Sources may share a cache, and the contract does not ask them to be thread-safe.
            return self.sources[task].draw(seed)


def domain_named_by(scenarios: Sequence[str]) -> str | None:
    named = sorted({word.partition("/")[0] for word in scenarios} & {*domain_names()})
    if len(named) > 1:
        raise InputError(f"one server has one domain, but the scenarios name {' and '.join(named)}")
    return next(iter(named), None)


def open_tasks(scenarios: Sequence[str], domain_name: str | None, assignments: Sequence[str]) -> Tasks:
    if not (domain_name := domain_name or domain_named_by(scenarios)):
        known = ", ".join(domain_names())
        raise InputError(
            f"{scenarios[0]}: is no domain or built-in scenario; for a file, name its domain too (one of {known})"
        )
    domain = load_domain(domain_name)
    return Tasks(domain, read_options(domain, assignments), scenarios)
