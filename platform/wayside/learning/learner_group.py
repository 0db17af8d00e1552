"""Remote learners that go on when one of them is lost or silent, and take it back when it returns."""

import copy
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray.exceptions import RayError
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_METRICS_LOGGER
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.actor_manager import RemoteCallResults, ResultOrError

from wayside.learning.all_reduce import PeerLostError, invitations
from wayside.learning.columns import Batch
from wayside.learning.learner_pool import LearnerPool, Member
from wayside.learning.patience import OUTAGE_SECONDS, STARTING_SECONDS
from wayside.learning.remote_learner import Learned
from wayside_envs.errors import RunError

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

logger = logging.getLogger(__name__)

PEER_SHARE = 1 / 4
"""Of `sample_timeout_s`, how long a learner waits for another's gradients."""
GRACE_SECONDS = 5
"""Learners end an update together, so this long after the first, the others count as silent."""
MOST_FAILURES = 4
"""Updates that may fail in a row."""


class ElasticLearnerGroup(LearnerGroup):
    """RLlib's own remote learners cannot lose a member, and meet at a port on every interface.

    To RLlib this is a group with one local learner. That one never learns: it holds the state after the latest whole
    update, which is what a newcomer gets, and what all go back to if an update fails.
    """

    def __init__(self, config: "PPOConfig", module_spec: Any) -> None:
        local = config.copy(copy_frozen=False).learners(num_learners=0, num_gpus_per_learner=0)
        super().__init__(config=local, module_spec=module_spec)
        self.pool = LearnerPool(config, module_spec)
        self.chosen: list[Member] | None = None
        """Who takes part in the next update. If None, all that are idle."""
        self.latest: dict[Member, Learned] = {}
        """The answers to the latest update, if it was whole."""
        self._linked: list[Member] = []
        self._stored_state: Any = None
        self._version, self._failures, self._size = 0, 0, config.num_learners
        try:
            self._wait_for_all()
        except BaseException:
            self.shutdown()
            raise

    def __len__(self) -> int:
        return len(self.pool.members)

    def update(self, *, training_data: TrainingData | None = None, **arguments: Any) -> list[dict[str, Any]]:
        """Each learner's measures, or nothing if one was lost. Without data, each learns from what it sampled."""
        self.latest, members = {}, self._idle() if self.chosen is None else self.chosen
        if not members:
            return []
        if len(members) != self._size and not self.pool.is_interrupted():
            self._size = len(members)
            logger.warning(f"Training goes on with {len(members)} of {len(self)} {self.pool.noun}s")
        invited = [None] * len(members) if members == self._linked else self._invitations(members)
        batches = training_data.batch.policy_batches if training_data and training_data.batch else None
        for rank, member in enumerate(members):
            shard = None if batches is None else _shard(batches, rank, len(members))
            member.ask("learn", self.state_for(member), invited[rank], shard, arguments)
            member.version = None
        self._linked = []
        self.pool.wait(members, for_all=False)
        self.pool.wait(members, GRACE_SECONDS)
        if not all(isinstance(member.answer, Learned) for member in members):
            self._note_failure(members)
            return []
        self.latest = {member: member.answer for member in members}
        self.set_state({COMPONENT_LEARNER: copy.deepcopy(members[0].answer.state)})
        for member in members:
            member.version = self._version
        self._linked, self._failures = members, 0
        return [learned.measures for learned in self.latest.values()]

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._version, self._stored_state = self._version + 1, None

    def state_for(self, member: Member) -> Any:
        """What to send with the member's next call: None if it is up to date. It then counts as such."""
        if member.version == self._version:
            return None
        if self._stored_state is None:
            state = self.get_state(not_components=f"{COMPONENT_LEARNER}/{COMPONENT_METRICS_LOGGER}")
            self._stored_state = ray.put(state[COMPONENT_LEARNER])
        member.version = self._version
        return self._stored_state

    def foreach_learner(
        self, func: Callable[..., Any], *, timeout_seconds: float | None = None, **kwargs: Any
    ) -> RemoteCallResults:
        """On those of the latest update, or else on all that are idle. If none answers, on the local one."""
        members = [member for member in self._linked if member in self.pool.members] or self.pool.idle
        calls = {own.actor.apply.remote(self.state_for(own), partial(func, **kwargs)): own for own in members}
        timeout = timeout_seconds or self.config.sample_timeout_s
        ready = ray.wait([*calls], num_returns=len(calls), timeout=timeout)[0] if calls else []
        results = RemoteCallResults()
        for call in ready:
            try:
                results.add_result(calls[call].index, ResultOrError(result=ray.get(call)), "")
            except RayError as error:
                results.add_result(calls[call].index, ResultOrError(error=error), "")
        return results if ready else super().foreach_learner(func, **kwargs)

    def shutdown(self) -> None:
        if hasattr(self, "pool") and ray.is_initialized():
            self.pool.close()
        super().shutdown()

    def _wait_for_all(self) -> None:
        """So that a run begins at its full size, and one without faults does not depend on timing."""
        self.pool.wait([*self.pool.members], STARTING_SECONDS)
        if not self.pool.idle:
            raise RunError(f"no {self.pool.noun} could be started; Ray's logs on the nodes may say why")

    def _idle(self) -> list[Member]:
        self.pool.poll()
        for _ in range(OUTAGE_SECONDS):
            if self.pool.idle or self.pool.is_interrupted():
                return self.pool.idle
            self.pool.wait([*self.pool.members], 1)
        raise RunError(f"all learners are lost, and none came back in {OUTAGE_SECONDS} seconds")

    def _invitations(self, members: list[Member]) -> list[Any]:
        nodes, addresses = zip(*(member.location for member in members), strict=True)
        timeout = self.config.sample_timeout_s
        return invitations(nodes, addresses, timeout and timeout * PEER_SHARE)

    def _note_failure(self, members: list[Member]) -> None:
        if self.pool.is_interrupted():
            return
        causes = [member.answer for member in members if isinstance(member.answer, PeerLostError)]
        cause = causes[0] if causes else f"a lost {self.pool.noun}"
        self._failures += 1
        if self._failures == MOST_FAILURES:
            raise RunError(f"{MOST_FAILURES} updates in a row have failed, the last because of {cause}")
        logger.warning(f"An update was taken back because of {cause}")


def _shard(batches: Mapping[str, Mapping[str, np.ndarray]], rank: int, count: int) -> dict[str, Batch]:
    """A learner's part of each policy's batch, if it gets one."""
    shards = {}
    for name, batch in batches.items():
        start, end = (len(batch[Columns.ACTIONS]) * place // count for place in (rank, rank + 1))
        if end > start:
            shards[name] = {key: batch[key][start:end] for key in batch}
    return shards
