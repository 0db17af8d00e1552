"""Learners that share one machine, and listen on nothing but loopback.

Ray Train has them meet at torch's TCPStore, which listens on every interface. Here they meet in a file.
"""

import os
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch.distributed
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.learner.learner_group import LearnerGroup, RLlibBackendExecutor
from ray.rllib.utils.actor_manager import FaultTolerantActorManager
from ray.train.torch import TorchConfig

from wayside.launcher import LOOPBACK_ADDRESSES, loopback_interface
from wayside_envs.errors import RunError


class LoopbackLearnersConfig(AlgorithmConfig):
    """On a Ray that has one node, on loopback, the learners stay there too. Anywhere else they are RLlib's own."""

    def build_learner_group(
        self, *, env: Any = None, spaces: Any = None, rl_module_spec: Any = None, placement_group: Any = None
    ) -> LearnerGroup:
        spec = rl_module_spec or self.get_multi_rl_module_spec(env=env, spaces=spaces)
        if self.num_learners and _is_on_loopback():
            return _LoopbackLearnerGroup(self.copy(), spec, placement_group)
        return super().build_learner_group(rl_module_spec=spec, placement_group=placement_group)


def _is_on_loopback() -> bool:
    addresses = [node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]]
    return len(addresses) == 1 and addresses[0] in LOOPBACK_ADDRESSES


def _unknown_ray(cause: str) -> RunError:
    return RunError(
        f"resources.learners: cannot be kept on loopback with Ray {ray.__version__}, since {cause}; "
        "set it to 0, or install an earlier Ray"
    )


class _NoLearner:
    def __init__(self, **_: Any) -> None:
        pass

    def build(self) -> None:
        pass


class _LoopbackLearnerGroup(LearnerGroup):
    """LearnerGroup has no setting for its backend, so it is built without learners, and then given ours."""

    def __init__(self, config: Any, module_spec: Any, placement_group: Any) -> None:
        empty = config.copy(copy_frozen=False).learners(num_learners=0, learner_class=_NoLearner)
        super().__init__(config=empty, module_spec=module_spec)
        if missing := {"_learner", "_workers", "_worker_manager"} - vars(self).keys():
            raise _unknown_ray(f"its LearnerGroup has no {min(missing)}")
        self.config, self._learner = config.copy(copy_frozen=False), None
        gpus = max(config.num_gpus_per_learner, 0)
        cpus = int(not gpus) if config.num_cpus_per_learner == "auto" else config.num_cpus_per_learner
        executor = self._backend_executor = RLlibBackendExecutor(
            backend_config=_FileConfig(backend="nccl" if gpus else "gloo"),
            num_workers=config.num_learners,
            resources_per_worker={"CPU": cpus, "GPU": gpus, **(config.custom_resources_per_learner or {})},
            max_retries=0,
        )
        # Before any learner starts, since Ray's own backend would listen everywhere.
        if not isinstance(getattr(executor, "_backend", None), _FileBackend):
            raise _unknown_ray("it did not take Wayside's backend")
        executor.set_placement_group(placement_group)
        executor.start(train_cls=config.learner_class, train_cls_kwargs={"config": config, "module_spec": module_spec})
        self._workers = [worker.actor for worker in executor.worker_group.workers]
        for index, worker in enumerate(self._workers):
            place = worker._set_learner_index_and_placement_group
            ray.get(place.remote(learner_index=index, placement_group=placement_group))
        ray.get([worker.build.remote() for worker in self._workers])
        self._worker_manager = FaultTolerantActorManager(
            self._workers, max_remote_requests_in_flight_per_actor=config.max_requests_in_flight_per_learner
        )


class _FileConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    share_cuda_visible_devices = False

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="wayside-learners-", ignore_cleanup_errors=True)
        file, count = Path(self._folder.name, "store"), len(worker_group)
        ray.get([worker_group.execute_single_async(i, _join, file, i, count, backend_config) for i in range(count)])

    def on_shutdown(self, worker_group: Any, backend_config: TorchConfig) -> None:
        try:
            super().on_shutdown(worker_group, backend_config)
        finally:
            self._folder.cleanup()


def _join(file: Path, rank: int, count: int, config: TorchConfig) -> None:
    os.environ |= dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], loopback_interface())
    store, timeout = torch.distributed.FileStore(str(file), count), timedelta(seconds=config.timeout_s)
    torch.distributed.init_process_group(config.backend, store=store, rank=rank, world_size=count, timeout=timeout)
