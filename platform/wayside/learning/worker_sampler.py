"""Getting fragments from learners that sample for themselves, so that a slow one does not hold up the others."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from statistics import median_low
from weakref import WeakKeyDictionary

from wayside.learning.env_runner import Fragment, Request
from wayside.learning.learner_group import ElasticLearnerGroup
from wayside.learning.learner_pool import Member
from wayside.learning.sampler import Sampler

SLACK = 1.1
"""A worker stops sampling, with what it has, at this many times the time that the median worker lately took."""
LEAST_LIMIT_SECONDS = 0.1
LATE_SECONDS = 3
"""After the first fragment, the others are waited for as long as that one took, and at least this long."""
DELAY_RATIO, DELAY_SHARE, REST_SECONDS = 2, 0.1, 60
"""A worker delays the others by what it takes beyond twice the median. If that adds up to more than a tenth of the
time, it sits out for a minute."""


class WorkerSampler(Sampler):
    noun = "workers"

    def __init__(self, group: ElasticLearnerGroup, request: Callable[[int], Request]) -> None:
        super().__init__(request)
        self._group, self._pool, self._delays = group, group.pool, Delays()
        self._asked: list[Member] = []
        self._paces: deque[float] = deque(maxlen=3)
        """The median worker's seconds for its whole share, in the latest iterations."""

    def restart(self) -> None:
        self._pool.wait(self._asked, LATE_SECONDS)
        self._asked = []
        super().restart()

    def ask_through(self, first: int) -> None:
        """Only for that one iteration, so a batch is always sampled by the weights that learn from it."""
        if self._asked:
            return
        self._pool.poll()
        self._delays.compare({member: learned.seconds for member, learned in self._group.latest.items()})
        for silent in [member for member in self._group.chosen or () if member.call is not None]:
            self._delays.add(silent, REST_SECONDS)
        self._group.latest, self._group.chosen = {}, []
        limit = max(SLACK * max(self._paces), LEAST_LIMIT_SECONDS) if self._paces else math.inf
        idle = self._pool.idle
        self._asked = [member for member in idle if not self._delays.is_resting(member)] or idle
        self._order = self._next_request(first)._replace(seconds=limit if len(self._asked) > 1 else math.inf)
        # A newcomer's first fragment only warms it up, unless it comes in time.
        self._expected = [member for member in self._asked if "sample" in member.answered] or self._asked
        for member in self._asked:
            member.ask("sample", self._group.state_for(member), self._order)

    def _results(self, iteration: int) -> list[Fragment | Exception]:
        self.ask_through(iteration)
        if not self._asked:
            self._pool.wait([*self._pool.members], 1)
        warm = [member for member in self._expected if "sample" in member.answered]
        self._pool.wait(self._expected, for_all=False)
        grace = max([LATE_SECONDS, *(own.answer.seconds for own in self._expected if own.answer)])
        self._pool.wait(self._expected, grace)
        fragments: dict[Member, Fragment] = {own: own.answer for own in self._asked if own.answer}
        self._asked, self._group.chosen = [], [*fragments]
        if fragments:
            self._paces.append(median_low(map(self._pace, fragments.values())))
            self._delays.compare({own: fragments[own].seconds for own in warm if own in fragments})
            for late in {*warm} - {*fragments}:
                self._delays.add(late, grace)
        return [*fragments.values()]

    def _pace(self, fragment: Fragment) -> float:
        return fragment.seconds * max(self._order.decisions / max(fragment.decisions, 1), 1)


class Delays:
    """Which workers have lately cost the others more time than they are worth."""

    def __init__(self) -> None:
        self._forgiven_at = WeakKeyDictionary[Member, float]()
        self._rests_until = WeakKeyDictionary[Member, float]()

    def compare(self, seconds: Mapping[Member, float]) -> None:
        """Take the times that they needed for one phase of an iteration."""
        allowed = DELAY_RATIO * median_low(seconds.values()) if seconds else 0
        for member, own in seconds.items():
            self.add(member, max(own - allowed, 0))

    def add(self, member: Member, delay: float) -> None:
        now = time.monotonic()
        self._forgiven_at[member] = max(self._forgiven_at.get(member, now), now) + delay / DELAY_SHARE
        if self._forgiven_at[member] > now + REST_SECONDS:
            self._forgiven_at[member] = self._rests_until[member] = now + REST_SECONDS

    def is_resting(self, member: Member) -> bool:
        return time.monotonic() < self._rests_until.get(member, -math.inf)
