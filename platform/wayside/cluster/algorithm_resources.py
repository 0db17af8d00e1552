"""Whether the machine or the cluster has what an algorithm is about to ask Ray for."""

import ray
import torch
from ray.rllib.algorithms import AlgorithmConfig

from wayside.launcher import check_size, on_cluster, wait_for_room
from wayside_envs.errors import InputError


def check_room(config: AlgorithmConfig) -> None:
    runners, learners = config.num_env_runners, config.num_learners or 0
    gpu = bool(config.num_gpus_per_learner)
    if gpu and not (learners and on_cluster()) and not torch.cuda.is_available():
        hint = "; resources.learners=1 puts the learner on a node that has one" if on_cluster() else ""
        raise InputError(f"resources.gpu: torch {torch.__version__} finds no CUDA device on this machine{hint}")
    # Tune starts a trial only once it has reserved the trial's room.
    if ray.util.get_current_placement_group() is None:
        learner_cpus, gpus = learners * on_cluster(), learners * gpu
        check_size(runners, learner_cpus, gpus)
        if on_cluster():
            wait_for_room(runners + learner_cpus, gpus)
