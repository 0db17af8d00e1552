"""The folder that a run leaves behind, and from which it resumes."""

import json
from collections.abc import Callable, Mapping

from wayside.config import Experiment
from wayside.policy import NetworkPolicy
from wayside.policy.description import DESCRIPTION_FILE, Acting, Description
from wayside.storage.checkpoint_state import read_state
from wayside.storage.checkpoints import POLICY, Checkpoints, load_policy
from wayside.storage.events import Curve, EventLog, read_curves
from wayside.storage.input_files import fingerprints
from wayside.storage.lock import is_unused
from wayside.storage.paths import LocalPath, staging
from wayside.storage.run_description import CONFIG_FILE, RUN_FILE, check_same_run, describe
from wayside.storage.validation_record import BEST_BASELINE, LEAD, VALIDATION_FILE, ValidationRecord
from wayside_envs.errors import InputError

UNTRAINED, EVENTS = "untrained", "tensorboard"
FIRST_FORMAT_WITH_ACTING = 3


class RunFolder:
    """Whenever its process dies, the folder is left so that opening it again goes on from the latest checkpoint.

    It takes no lock. `commit` is called whenever the folder holds something new that is worth keeping elsewhere.
    """

    def __init__(
        self,
        place: LocalPath,
        experiment: Experiment,
        commit: Callable[[], None] = lambda: None,
        is_trial: bool = False,
    ) -> None:
        """A sweep checks and describes its trials itself, since only its driver has the scenario files."""
        self.place, self.experiment, self._commit = place, experiment, commit
        inputs = {} if is_trial else fingerprints(experiment)
        earlier = None if is_trial or is_unused(place) else check_same_run(place, experiment, inputs)
        self.checkpoints = Checkpoints(place)
        self.warnings = self.checkpoints.recover(experiment)
        if not self.checkpoints.steps and {POLICY, VALIDATION_FILE} & {*place.names()}:
            raise InputError(f"{place}: cannot be resumed, since its checkpoints are gone")
        self.validations = ValidationRecord(place / VALIDATION_FILE, until=self.latest or 0)
        self.outdated: list[int] = []
        """Checkpoints that are to be judged again, since an earlier version of the domain scored otherwise."""
        if self.latest is not None:
            if (
                Description.read(self.checkpoints.path(self.latest) / POLICY).domain_version
                != experiment.domain.version
            ):
                self.outdated = [*self.checkpoints.steps]
                self.validations.forget(self.outdated)
            self.validations.save(self.checkpoints.steps)
            self.experiment = experiment.continuing(self.policy(self.latest).architecture)
        if not is_trial:
            describe(place, self.experiment, earlier, inputs)
        self._logged = self.latest or 0
        self._events = EventLog(place / EVENTS, self._is_still_true)

    @property
    def latest(self) -> int | None:
        """The decisions of the latest checkpoint."""
        return max(self.checkpoints.steps, default=None)

    @property
    def best(self) -> int | None:
        return self.validations.best(self.checkpoints.steps)

    def is_spent(self) -> bool:
        """Whether the latest checkpoint has used up a budget."""
        if self.latest is None:
            return False
        state = read_state(self.checkpoints.path(self.latest))
        return (
            max(self.experiment.config.stop.shares(state["decisions"], state["seconds"], state.get("env_steps", 0)))
            == 1
        )

    def begin(self, untrained: NetworkPolicy) -> None:
        """A run that trains has no final policy, also if it had one before its budget was raised."""
        (self.place / POLICY).remove()
        if self.latest is None or not (self.place / UNTRAINED / DESCRIPTION_FILE).exists():
            self.store_policy(UNTRAINED, untrained)
        self._commit()

    def log(self, scalars: Mapping[str, float], decisions: int) -> None:
        # While all runners are down, iterations pass without decisions.
        if decisions > self._logged:
            self._events.add(scalars, decisions)
            self._logged = decisions

    def add_checkpoint(self, decisions: int, write: Callable[[str], None]) -> None:
        """Until it is validated, its policy acts in the way that did better last time."""

        def write_with_acting(folder: str) -> None:
            write(folder)
            _set_acting(LocalPath(folder, folder) / POLICY, self._likely_acting())

        self._events.save()
        self.checkpoints.add(decisions, write_with_acting)
        self.checkpoints.prune(self.best)
        self._commit()

    def log_validation(self, scalars: Mapping[str, float], step: int) -> None:
        self._events.add(scalars, step)

    def save_validations(self) -> None:
        """The record comes last: a resume drops the points of a validation that it lacks, and plays that again."""
        for step, acting in self.validations.acting.items():
            if step in self.checkpoints.steps:
                _set_acting(self.checkpoints.place(step) / POLICY, acting)
        self._events.save()
        self.validations.save(self.checkpoints.steps)
        self.checkpoints.prune(self.best)
        self._commit()

    def policy(self, name: int | str) -> NetworkPolicy:
        """That of the checkpoint with this number, or the one that was stored under this name."""
        export = self.checkpoints.place(name) / POLICY if isinstance(name, int) else self.place / name
        return load_policy(export, self.experiment)

    def store_policy(self, name: str, policy: NetworkPolicy) -> None:
        with staging() as folder:
            policy.save(folder)
            (self.place / name).remove()
            (self.place / name).upload(folder)

    def set_acting(self, name: str, acting: Acting) -> None:
        _set_acting(self.place / name, acting)

    def curves(self) -> dict[str, Curve]:
        return read_curves(self.place.local / EVENTS)

    def take_back_if_unused(self) -> None:
        """A run that never began to learn leaves nothing, so that the same command can be given again."""
        if not self._logged and self.latest is None:
            for name in (EVENTS, UNTRAINED, CONFIG_FILE, RUN_FILE):
                (self.place / name).remove()

    def _likely_acting(self) -> Acting:
        """Before any validation, sampling is the way that the training curves describe."""
        judged, start = self.validations.acting, self.experiment.start
        return judged[max(judged)] if judged else start.acting if start else "sampled"

    def _is_still_true(self, step: int, tag: str) -> bool:
        """Whether a logged point holds after a resume. Comparisons are logged anew, since the baselines may change."""
        if tag.startswith("validation/"):
            return step in self.validations.scores and tag not in (BEST_BASELINE, LEAD)
        return step <= self._logged


def _set_acting(export: LocalPath, acting: Acting) -> None:
    """Replaces one file, so that the policy is whole at every moment."""
    file = export / DESCRIPTION_FILE
    stored = json.loads(file.read())
    if stored.get("acting", "likeliest") != acting:
        stored |= {"format": max(stored["format"], FIRST_FORMAT_WITH_ACTING), "acting": acting}
        file.write(json.dumps(stored, indent=2).encode() + b"\n")
