"""A recorded episode of one or two policies, as a page, an animation or the output of a notebook's cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from markupsafe import Markup

from wayside.judging.advice import AdviceError
from wayside.judging.episodes import play_out
from wayside.judging.matches import single_threaded
from wayside.player import Player
from wayside.replays.recording import Camera, viewer_of
from wayside.replays.replay_page import Take, replay_page
from wayside.storage.outputs import write_output
from wayside.storage.paths import locate
from wayside_envs.contract import Source
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest

FRAME = Markup('<iframe sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0" srcdoc="{}"></iframe>')


@dataclass(frozen=True)
class Replay:
    scenario: str
    seed: int
    takes: list[Take] = field(repr=False)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """By policy."""
        return {take.policy: dict(take.metrics) for take in self.takes}

    @property
    def title(self) -> str:
        return f"{self.scenario}, seed {self.seed}"

    def save(self, out: str | Path) -> int:
        """Write a page (.html) or an animation (.gif) to a path or a URI. Returns its size in bytes."""
        from wayside.replays.animation import animate

        content = (animate if format_of(out) == "gif" else replay_page)(self.title, self.takes)
        write_output(out, content)
        return len(content)

    def _repr_html_(self) -> str:
        return FRAME.format(replay_page(self.title, self.takes).decode())


def format_of(out: str | Path) -> str:
    suffix = PurePath(locate(out).name).suffix.lower()
    if suffix not in (".html", ".htm", ".gif"):
        raise InputError(f"{out}: the name must end in .html or .gif")
    return "gif" if suffix == ".gif" else "html"


def film(name: str, player: Player, source: Source, seed: int) -> Take:
    domain, options, factory = player
    simulator = domain.referee(source.draw(seed), options, record=True)
    camera = Camera(viewer_of(domain)(simulator))
    with single_threaded():
        metrics = play_out(domain, options, camera, factory(simulator, seed), appraise=False)
    return Take(name, metrics, camera.recording)


def pick_source(sources: Sequence[Source], given: str, name: str | None) -> Source:
    names = [source.name for source in sources]
    if name is None and len(sources) > 1:
        raise AdviceError(f"{given}: holds {len(sources)} scenarios; choose one, as in", pick=names[0])
    if name is not None and name not in names:
        raise InputError(f"{given}: holds no scenario {name!r}{suggest(name, names)}")
    if name is not None and names.count(name) > 1:
        raise InputError(f"{given}: holds {names.count(name)} scenarios called {name!r}; give its own file")
    return sources[0 if name is None else names.index(name)]
