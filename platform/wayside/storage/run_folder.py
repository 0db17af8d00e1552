"""The folder that a run leaves behind, and from which it resumes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from wayside.config import Experiment
from wayside.policy import DESCRIPTION_FILE, NetworkPolicy
from wayside.storage.checkpoint_state import read_state
from wayside.storage.checkpoints import Checkpoints
from wayside.storage.events import EventLog
from wayside.storage.lock import claimed, is_unused
from wayside.storage.paths import StoragePath, staging
from wayside.storage.run_description import CONFIG_FILE, RUN_FILE, check_same_run, describe
from wayside.training.validation import BEST_BASELINE, LEAD, Episodes, Validator
from wayside_envs.contract import PolicyFactory
from wayside_envs.errors import InputError

POLICY, UNTRAINED, EVENTS, VALIDATION_FILE = "policy", "untrained", "tensorboard", "validation.json"


class RunFolder:
    """Whenever its process dies, the folder is left so that opening it again goes on from the latest checkpoint."""

    def __init__(
        self, place: StoragePath, experiment: Experiment, scratch: Path, check_lock: Callable[[], None]
    ) -> None:
        self.place, self.experiment, self._check_lock = place, experiment, check_lock
        earlier = None if is_unused(place) else check_same_run(place, experiment)
        self.checkpoints = Checkpoints(place)
        self.warnings = self.checkpoints.recover(experiment)
        if not self.checkpoints.steps and {POLICY, VALIDATION_FILE} & {*place.names()}:
            raise InputError(f"{place}: cannot be resumed, since its checkpoints are gone")
        self.validator = Validator(experiment, place / VALIDATION_FILE, until=self.latest or 0)
        check_lock()
        describe(place, experiment, earlier)
        if self.latest is not None:
            self.validator.save(self.checkpoints.steps)
        self._logged = self.latest or 0
        self._compared: set[int] = set()
        self._events = EventLog(place / EVENTS, scratch, self._is_still_true)
        self._log_comparisons()

    @property
    def latest(self) -> int | None:
        """The decisions of the latest checkpoint."""
        return max(self.checkpoints.steps, default=None)

    @property
    def best(self) -> int | None:
        return self.validator.best(self.checkpoints.steps)

    def is_spent(self) -> bool:
        """Whether the latest checkpoint has used up a budget."""
        if self.latest is None:
            return False
        with self.checkpoints.fetched(self.latest) as folder:
            state = read_state(folder)
        return max(self.experiment.config.stop.shares(state["decisions"], state["seconds"])) == 1

    def begin(self, untrained: NetworkPolicy) -> None:
        """A run that trains has no final policy, also if it had one before its budget was raised."""
        self._check_lock()
        (self.place / POLICY).remove()
        self._store(UNTRAINED, untrained)

    def log(self, scalars: Mapping[str, float], decisions: int) -> None:
        # While all runners are down, iterations pass without decisions.
        if decisions > self._logged:
            self._events.add(scalars, decisions)
            self._logged = decisions

    def add_checkpoint(self, decisions: int, write: Callable[[str], None]) -> None:
        self._save_events()
        self.checkpoints.add(decisions, write)
        self.checkpoints.prune(self.best)

    def validate(self, step: int) -> dict[str, float]:
        """Judge a checkpoint, log its tags and return them. It is stored already, so this may take its time."""
        scalars = self.validator.judge(step, self.policy_at(step).factory)
        self._events.add(scalars, step)
        self._save_validation()
        self.checkpoints.prune(self.best)
        return scalars

    def advance_baselines(self) -> None:
        self.validator.play_baselines_for_a_while()
        self._save_validation()

    def finish(self) -> dict[str, Episodes]:
        """Store the best policy. Returns its episodes beside those of the untrained network and the baselines."""
        assert self.latest is not None
        if self.latest not in self.validator.scores:
            self.validate(self.latest)
        assert self.best is not None
        trained = self.policy_at(self.best)
        self._store(POLICY, trained)
        results = {"trained": self.validator.episodes(str(self.best), trained.factory)}
        untrained: PolicyFactory = self._load(self.place / UNTRAINED).factory
        for label, policy in {UNTRAINED: untrained, **self.validator.baselines}.items():
            results[label] = self.validator.episodes(label, policy)
            self._save_validation()
        return results

    def policy_at(self, step: int) -> NetworkPolicy:
        return self._load(self.checkpoints.place(step) / POLICY)

    def take_back_if_unused(self) -> None:
        """A run that never began to learn leaves nothing, so that the same command can be given again."""
        if not self._logged and self.latest is None:
            self._check_lock()
            for name in (EVENTS, UNTRAINED, CONFIG_FILE, RUN_FILE):
                (self.place / name).remove()

    def _load(self, export: StoragePath) -> NetworkPolicy:
        with staging() as folder:
            export.download(folder)
            try:
                return NetworkPolicy.load(folder, self.experiment.domain, self.experiment.options)
            except InputError as error:
                raise InputError(str(error).replace(str(folder), str(export))) from error

    def _store(self, name: str, policy: NetworkPolicy) -> None:
        self._check_lock()
        with staging() as folder:
            policy.save(folder)
            (self.place / name).remove()
            (self.place / name).upload(folder, last=DESCRIPTION_FILE)

    def _is_still_true(self, step: int, tag: str) -> bool:
        """Whether a logged point holds after a resume. Comparisons are logged anew, since the baselines may change."""
        if tag.startswith("validation/"):
            return step in self.validator.scores and tag not in (BEST_BASELINE, LEAD)
        return step <= self._logged

    def _log_comparisons(self) -> None:
        for step, scalars in self.validator.comparisons().items():
            if step not in self._compared:
                self._events.add(scalars, step)
                self._compared.add(step)

    def _save_events(self) -> None:
        self._check_lock()
        self._events.save()

    def _save_validation(self) -> None:
        """The points first: a resume drops those of a validation that was not saved, and plays it again."""
        self._log_comparisons()
        self._save_events()
        self.validator.save(self.checkpoints.steps)


@contextmanager
def open_run(experiment: Experiment, out: str | Path | None, resume: bool = False) -> Iterator[RunFolder]:
    """Hold the folder of a new run, which must be empty or missing, or that of a run to resume."""
    with claimed(out, experiment.name, resume, "run", RUN_FILE) as (place, scratch, check_lock):
        run = RunFolder(place, experiment, scratch, check_lock)
        try:
            yield run
        finally:
            with suppress(InputError):
                run.take_back_if_unused()
