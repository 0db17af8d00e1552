"""The processes of remote learners: one call at a time for each, and a new process for one that is lost or silent."""

import logging
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from wayside.learning.all_reduce import PeerLostError
from wayside.learning.patience import POLL_SECONDS, Patience
from wayside.learning.remote_learner import Location, RemoteLearner

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Member:
    index: int
    actor: Any
    location: Location | None = None
    """None until its process has started, for which Ray may first have to find room."""
    version: int | None = None
    """Of the state that it holds."""
    method: str = ""
    call: Any = None
    """The call that it has yet to answer."""
    waited: float = 0
    answer: Any = None
    """To its latest call. None if it has given none."""
    answered: set[str] = field(default_factory=set)
    """The methods that it has been through before."""
    fault: str = ""
    """Why it is to be replaced."""

    @property
    def is_warm(self) -> bool:
        return self.method in self.answered

    def ask(self, method: str, *arguments: Any) -> None:
        self.method, self.answer, self.waited = method, None, 0
        self.call = getattr(self.actor, method).remote(*arguments)


class LearnerPool:
    def __init__(self, config: "PPOConfig", module_spec: Any) -> None:
        self.noun = "worker" if config.decentralized else "learner"
        self.is_interrupted: Callable[[], bool] = lambda: False
        """Once this holds, nobody is waited for."""
        self._patience = {method: Patience(config.sample_timeout_s) for method in ("sample", "learn")}
        needs = config.learner_bundle
        self._class: Any = ray.remote(num_cpus=needs.pop("CPU", 0), num_gpus=needs.pop("GPU", 0), resources=needs)(
            RemoteLearner
        )
        self._arguments = ray.put(config), ray.put(module_spec)
        self.members = [self._start(index) for index in range(config.num_learners)]

    @property
    def idle(self) -> list[Member]:
        return [member for member in self.members if member.call is None and not member.fault]

    def wait(self, members: Collection[Member], seconds: float = math.inf, for_all: bool = True) -> None:
        """Until all of them have answered or are gone, or else until one has answered, for at most these seconds."""
        while busy := [member for member in members if member.call is not None]:
            if not for_all and any(member.answer is not None for member in members):
                return
            start, calls = time.monotonic(), [member.call for member in busy]
            ray.wait(calls, num_returns=len(calls) if for_all else 1, timeout=min(POLL_SECONDS, seconds))
            # At most one poll, so that a laptop's sleep is not held against anybody.
            self.poll(waited := min(time.monotonic() - start, POLL_SECONDS))
            if (seconds := seconds - waited) <= 0 or self.is_interrupted():
                return

    def poll(self, waited: float = 0) -> None:
        """Take in the answers that have come. Raises an error that came from a learner's own work."""
        busy = {member.call: member for member in self.members if member.call is not None}
        ready = {*ray.wait([*busy], num_returns=len(busy), timeout=0)[0]} if busy else ()
        for call, member in busy.items():
            member.waited += waited
            if call in ready:
                self._receive(member)
            elif member.location and member.waited > self._patience[member.method].seconds(member.is_warm):
                self._patience[member.method].double(member.waited)
                member.call, member.fault = None, f"has not answered for {member.waited:.0f} seconds"
        # A signal to the whole process group has ended Ray too.
        for member in [] if self.is_interrupted() else self.members:
            if member.fault:
                self._replace(member)

    def close(self) -> None:
        while self.members:
            ray.kill(self.members.pop().actor)

    def _start(self, index: int) -> Member:
        member = Member(index, self._class.remote(*self._arguments, index))
        member.ask("locate")
        return member

    def _receive(self, member: Member) -> None:
        call, member.call = member.call, None
        try:
            answer = ray.get(call)
        except RayError as error:
            if isinstance(error, RayTaskError) or (isinstance(error, ActorDiedError) and error.actor_init_failed):
                raise
            member.fault = "was lost"
            return
        if isinstance(answer, Location):
            member.location = answer
        elif not isinstance(answer, Exception):
            if member.is_warm:
                self._patience[member.method].durations.append(member.waited)
            member.answered.add(member.method)
        elif not isinstance(answer, PeerLostError):
            raise answer
        member.answer = answer

    def _replace(self, member: Member) -> None:
        logger.warning(f"{self.noun.capitalize()} {member.index + 1} {member.fault}, and is being replaced")
        ray.kill(member.actor)
        self.members[member.index] = self._start(member.index)
