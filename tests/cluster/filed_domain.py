"""The toy domain Signs, with scenarios in files and a brake."""

import time
from pathlib import Path

import toy_domains
from wayside_envs.contract import Settings


class Options(Settings):
    brake: str = ""
    """While this file exists, episodes start slowly, so that a run cannot end before a test has acted."""


class Generator(Settings):
    map: Path


class FiledSigns(toy_domains.Signs):
    """A file holds a number of agents."""

    options, generator = Options, Generator

    def sources(self, scenarios, options):
        path = scenarios if isinstance(scenarios, Path) else Generator.model_validate(scenarios).map
        files = sorted(path.glob("*.txt")) if path.is_dir() else [path]
        return [toy_domains.Source(int(file.read_text()), file.stem) for file in files]

    def simulator(self, scenes, supply, options, record=False):
        def braked(scene):
            if options.brake and Path(options.brake).exists():
                time.sleep(0.05)
            return supply(scene)

        return super().simulator(scenes, braked, options, record)


FILED = FiledSigns("filed", contrary=False)
