"""Finding the waits that are about to become unavoidable. Each is put to the train that would wait."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.costs import regret
from wayside_envs.dispatch.plan import NONE, TICK_BITS
from wayside_envs.dispatch.problem import UNBOUNDED
from wayside_envs.dispatch.scene import Scene, now
from wayside_envs.dispatch.timing import follower, ready_time, wait_before

LEAD = 1800
"""Seconds. A wait is taken up this long before it begins, or before the rival takes the resource if that is sooner."""
PERIOD = 300
"""The least time between rounds, unless something is disturbed."""
NOTABLE_WAIT = 60
"""A wait is taken up again if it grows by more. A shorter one is left alone if its train loses nothing at all."""
MOST_IN_A_ROUND = 3
"""Conflicts of one train."""


@kernel
def take_up_conflict(scene: Scene) -> bool:
    """The soonest that is due goes into `scene.conflict`. If there is none, the next round is set."""
    plan, control, conflict = scene.plan, scene.control[0], scene.conflict[0]
    operations, horizon, soonest, later = plan.operations, now(plan) + LEAD, UNBOUNDED, UNBOUNDED
    for train in plan.trains:
        number = operations[train.at].next
        while number != NONE:
            operation = operations[number]
            ready = ready_time(plan, operation) >> TICK_BITS
            if ready > min(horizon, soonest):
                later = min(later, ready - LEAD)
                break
            if ready < soonest and _is_open(scene, number, conflict):
                soonest = ready
            if operation.time >> TICK_BITS > horizon:
                later = min(later, (operation.time >> TICK_BITS) - LEAD)
                break
            for visit in range(operation.first_visit, operation.end_visit):
                behind = plan.visits[follower(plan.visits, visit)].operation
                is_far = behind != NONE and operations[behind].time >> TICK_BITS > horizon
                if is_far and ready < soonest and _is_open(scene, behind, conflict):
                    soonest = ready
            number = operation.next
        else:
            if train.at != train.exit:
                later = min(later, (operations[train.exit].time >> TICK_BITS) + 1)
    if soonest == UNBOUNDED:
        control.round, control.next_round = control.round + 1, max(later, now(plan) + PERIOD)
        return False
    agent, settled = scene.agents[conflict.train], scene.settled[conflict.operation]
    agent.round, agent.conflicts = control.round, agent.conflicts * (agent.round == control.round) + 1
    settled.rival, settled.wait = conflict.rival, conflict.wait
    return True


@inline
def _is_open(scene: Scene, number: int, conflict: Record) -> bool:
    """Whether a wait before this operation is to be taken up. If so, it is written to `conflict`."""
    plan, operation = scene.plan, scene.plan.operations[number]
    wait, visit = wait_before(plan, operation)
    if not wait or (wait < NOTABLE_WAIT and regret(plan, plan.trains[operation.train]) <= 0):
        return False
    agent, settled, blocking = scene.agents[operation.train], scene.settled[number], plan.visits[visit]
    if settled.rival == blocking.train and wait <= settled.wait + NOTABLE_WAIT:
        return False
    if agent.round == scene.control[0].round and agent.conflicts >= MOST_IN_A_ROUND:
        return False
    conflict.train, conflict.operation, conflict.ready = (
        operation.train,
        number,
        ready_time(plan, operation) >> TICK_BITS,
    )
    conflict.wait, conflict.rival, conflict.blocking = wait, blocking.train, blocking.operation
    return True
