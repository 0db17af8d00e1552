"""How much a server holds, and for how long."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    memory_gb: float = 2.0
    """For all episodes together."""
    episodes: int = 10_000
    """The most that have a simulator at once."""
    idle_seconds: float = 900.0
    """An episode expires after this long without a request."""
