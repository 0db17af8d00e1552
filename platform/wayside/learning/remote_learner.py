"""A learner in a process of its own. In decentralized training it also samples, and its batches never leave it."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import ray
from ray.rllib.core import COMPONENT_METRICS_LOGGER

from wayside.judging.statistics import metric_means
from wayside.learning.all_reduce import Address, AllReduce, Invitation, PeerLostError
from wayside.learning.columns import Batch
from wayside.learning.env_runner import Finished, Fragment, Request
from wayside.learning.learner import BatchFacts, training_data

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

State = dict[str, Any]
"""A learner's weights and optimizers."""


class Location(NamedTuple):
    node: str
    address: Address


class Learned(NamedTuple):
    measures: dict[str, dict[str, float]]
    """By policy id, for those of which it had decisions."""
    state: State | None
    """From the first of the group only."""
    seconds: float
    """Of its own work."""
    exchange_seconds: float
    """In all-reduces, waiting for the others included."""


class RemoteLearner:
    """Where a method takes a `state`, None means that it holds the latest."""

    def __init__(self, config: "PPOConfig", module_spec: Any, index: int) -> None:
        logging.getLogger("ray").setLevel(config.log_level)
        self._config, self._index = config, index
        # With more, RLlib would wrap the modules in torch's DDP, whose group cannot lose a member.
        alone = config.copy(copy_frozen=False).learners(num_learners=0)
        self._learner: Any = config.learner_class(config=alone, module_spec=module_spec)
        self._learner.build()
        self._runner = config.env_runner_cls(config=config, worker_index=index + 1) if config.decentralized else None
        self._own_batches: dict[str, Batch] = {}
        # The address by which Ray knows the node. The host's name may well stand for loopback.
        self._all_reduce = AllReduce(ray.util.get_node_ip_address())

    def locate(self) -> Location:
        return Location(ray.get_runtime_context().get_node_id(), self._all_reduce.address)

    def sample(self, state: State | None, request: Request) -> Fragment | Exception:
        """Keeps the batches for `learn`, and returns the rest, whose size does not grow with theirs."""
        assert self._runner
        self._restore(state)
        fragment = self._runner.sample(request=request._replace(module_state=self._learner.module.get_state()))
        if isinstance(fragment, Exception):
            return fragment
        self._own_batches = fragment.batches
        whole = math.ceil(self._config.metrics_num_episodes_for_smoothing / self._config.num_learners)
        facts = {name: BatchFacts.of(batch) for name, batch in fragment.batches.items()}
        return fragment._replace(batches={}, facts=facts, episodes=condensed(fragment.episodes, whole))

    def learn(
        self, state: State | None, invitation: Invitation | None, shard: dict[str, Batch] | None, arguments: Any
    ) -> Learned | PeerLostError:
        """Without an `invitation` it stays in its group, and without a `shard` it learns from its own batches."""
        self._restore(state)
        data, self._own_batches = training_data(self._own_batches if shard is None else shard), {}
        try:
            if invitation:
                self._all_reduce.join(invitation)
                self._is_first, self._is_alone = invitation.rank == 0, not invitation.peers
            start, self._all_reduce.seconds = time.perf_counter(), 0.0
            summing = None if self._is_alone else self._all_reduce
            measures = self._learner.update(training_data=data, index=self._index, all_reduce=summing, **arguments)
        except PeerLostError as error:
            return error
        exchanging = self._all_reduce.seconds
        state = self._learner.get_state(not_components=COMPONENT_METRICS_LOGGER) if self._is_first else None
        return Learned(measures, state, time.perf_counter() - start - exchanging, exchanging)

    def apply(self, state: State | None, function: Callable[[Any], Any]) -> Any:
        self._restore(state)
        return function(self._learner)

    def _restore(self, state: State | None) -> None:
        if state is not None:
            # The optimizer would take over the arrays, which lie in Ray's object store.
            self._learner.set_state(copy.deepcopy(state))


def condensed(episodes: list[Finished], whole: int) -> list[Finished]:
    """The latest stay `whole`. The others become one for each source, with their means and their count."""
    by_source = defaultdict(list)
    for episode in episodes[:-whole]:
        by_source[episode.source].append(episode)
    return [*map(_mean_episode, by_source.values()), *episodes[-whole:]]


def _mean_episode(episodes: list[Finished]) -> Finished:
    means = {name: fmean(getattr(own, name) for own in episodes) for name in ("agents", "total_return", "steps")}
    metrics = metric_means([episode.metrics for episode in episodes])
    return Finished(source=episodes[0].source, metrics=metrics, weight=len(episodes), **means)
