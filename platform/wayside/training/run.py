"""What training returns."""

from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from wayside.evaluate import summary_table
from wayside.policy import NetworkPolicy
from wayside.storage.events import Curve
from wayside.storage.validation_record import Episodes

CAPTION = "On the validation scenarios"
WAYS = {"likeliest": "takes its likeliest actions", "sampled": "samples its actions"}


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run."""

    folder: Path | str
    """A storage URI is text."""
    decisions: int
    """All that the run learned from."""
    best_decisions: int
    """Those that `policy` learned from."""
    policy: NetworkPolicy = field(repr=False)
    """The best checkpoint's, with the run's options and its better way of acting."""
    policy_folder: Path | str = field(repr=False)
    metrics: dict[str, Curve] = field(repr=False)
    """The logged curves, by TensorBoard tag."""
    results: dict[str, Episodes] = field(repr=False)
    """The validation episodes of `trained`, `untrained` and each baseline."""

    @property
    def headline(self) -> str:
        return (
            f"Learned from {self.decisions:,} decisions. The best policy, from {self.best_decisions:,}, "
            f"{WAYS[self.policy.acting]} and is in {self.policy_folder}"
        )

    def _repr_html_(self) -> str:
        table = summary_table(self.results, self.policy.domain.score_range)._replace(caption=CAPTION)
        return str(Markup("<p>{}</p>{}").format(self.headline, table.html()))
