"""What a run tells about itself while it trains."""

import logging
from collections.abc import Mapping


class Progress:
    """Shows nothing, and logs warnings. A display overrides what it wants to show."""

    def status(self, message: str) -> None:
        """What is being waited for."""

    def note(self, message: str) -> None:
        """A line that stays."""

    def warn(self, message: str) -> None:
        """A fault that the run gets round. It may come from another thread."""
        logging.getLogger("wayside").warning(message)

    def remember(self, scalars: Mapping[str, float]) -> None:
        """Figures for the next update to show."""

    def update(self, scalars: Mapping[str, float], share: float, seconds: float, decisions: int, stage: str) -> None:
        """`share` is how much of the run is done."""
