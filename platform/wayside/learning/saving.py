"""RLlib's ways of saving and restoring an algorithm, on our checkpoints, which hold no pickle."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import pydantic_core
from pyarrow.fs import FileSystem, copy_files
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.utils import force_list
from ray.tune import Checkpoint

from wayside.config import load_experiment
from wayside.learning.algorithm_config import PLAIN_SETTINGS, MAPPOConfig, PPOConfig
from wayside.learning.quiet import QuietAlgorithm
from wayside.policy import NetworkPolicy
from wayside.policy.description import Description
from wayside.storage.checkpoint_state import STATE_FILE, read_state, write_state
from wayside.storage.paths import local_copy, locate, staging
from wayside_envs.errors import InputError


class SavingAlgorithm(QuietAlgorithm):
    # Algorithm declares these as optional.
    config: Any
    callbacks: Any
    metrics: Any

    def export(self) -> NetworkPolicy:
        raise NotImplementedError

    def save_checkpoint(self, checkpoint_dir: str | Path) -> None:
        write_state(Path(checkpoint_dir), self.get_state() | {"config": _described(self.config)})
        self.export().save(Path(checkpoint_dir) / "policy")

    def load_checkpoint(self, checkpoint_dir: str | Path) -> None:  # type: ignore[override]
        """Go on from a checkpoint, with new episodes."""
        state = read_state(Path(checkpoint_dir))
        try:
            self.set_state(state)
        except InputError as error:
            raise InputError(f"{checkpoint_dir}: {error}") from error
        make_callback(
            "on_checkpoint_loaded",
            self.callbacks,
            self.config.callbacks_on_checkpoint_loaded,
            kwargs={"algorithm": self},
        )

    def save_to_path(self, path: str | Path | None = None, *, filesystem: FileSystem | None = None) -> str:  # type: ignore[override]
        path = path or tempfile.mkdtemp(prefix="wayside-checkpoint-")
        with staging() as folder:
            self.save_checkpoint(folder)
            if filesystem:
                filesystem.create_dir(str(path))
                copy_files(str(folder), str(path), destination_filesystem=filesystem)
                return str(path)
            # The file that marks a checkpoint as whole comes last.
            for file in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: file.name == STATE_FILE):
                (locate(path) / file.relative_to(folder).as_posix()).write(file.read_bytes())
        return str(path)

    def restore_from_path(self, path: str | Path | Checkpoint, *, filesystem: FileSystem | None = None) -> None:  # type: ignore[override]
        with _fetched(path, filesystem) as folder:
            self.load_checkpoint(folder)

    @classmethod
    def from_checkpoint(  # type: ignore[override]
        cls, path: str | Path | Checkpoint, filesystem: FileSystem | None = None, *, config: PPOConfig | None = None
    ) -> Self:
        """Without a `config`, it is the checkpoint's own, whose files are opened and whose code is imported again."""
        with _fetched(path, filesystem) as folder:
            algorithm: Any = (config or _config_of(read_state(folder), folder)).build_algo()
            try:
                algorithm.load_checkpoint(folder)
            except BaseException:
                algorithm.stop()
                raise
        return algorithm


@contextmanager
def _fetched(path: str | Path | Checkpoint, filesystem: FileSystem | None) -> Iterator[Path]:
    if isinstance(path, Checkpoint) or filesystem:
        with (path if isinstance(path, Checkpoint) else Checkpoint(path, filesystem)).as_directory() as folder:
            yield Path(folder)
    else:
        yield local_copy(path)


def _described(config: PPOConfig) -> dict[str, Any]:
    classes = [own for own in force_list(config.callbacks_class) if own is not RLlibCallback]
    network = config.architecture.network
    changes = {
        "algorithm": "mappo" if config.centralized_critic else "ppo",
        "network": network.model_dump(mode="json", exclude=network.unread),
        "callbacks": [f"{own.__module__}:{own.__qualname__}" for own in classes],
    }
    attributes = {name: getattr(config, name) for name in PLAIN_SETTINGS}
    attributes["train_batch_size"] = config.total_train_batch_size
    # The networks come from the checkpoint, so the policy that the run began with need not be there any more.
    experiment = config.experiment.config.model_dump(mode="json") | changes | {"start_from": None}
    return {
        "experiment": experiment,
        "attributes": pydantic_core.to_jsonable_python(attributes, fallback=lambda number: number.item()),
    }


def _config_of(state: dict[str, Any], folder: Path) -> PPOConfig:
    if "config" not in state:
        raise InputError(
            f"{folder}: has format 1, which holds no config; give one, as in from_checkpoint(path, config=...)"
        )
    try:
        experiment = load_experiment(state["config"]["experiment"])
        settings, stored = experiment.config, Description.read(folder / "policy")
        if not {*stored.code} <= {*settings.code}:
            raise InputError("its policy names code that its config does not")
        experiment = experiment.continuing(stored.architecture(experiment.domain, experiment.options))
        config = (MAPPOConfig() if settings.algorithm == "mappo" else PPOConfig()).for_experiment(experiment)
    except InputError as error:
        raise InputError(f"{folder}: {error}; or give the config, as in from_checkpoint(path, config=...)") from error
    return config.update_from_dict(state["config"]["attributes"])
