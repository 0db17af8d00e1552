"""The reward for learning, which is delay, and the tasks' reward, which grades them."""

import math

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import EMERGENCY_WEIGHT, HALTED, PARTS, PEDESTRIAN_WEIGHT, TERMS, Control
from wayside_envs.signals.controller import is_lit
from wayside_envs.signals.scenario import STEP
from wayside_envs.signals.sensing import is_green

WAIT, QUEUE, CONFLICT_RISK, THROUGHPUT, REWARD = range(len(TERMS))
WEIGHTS = (-0.4, -0.3, -0.2, 0.1)
FULL_WAIT, FULL_QUEUE, FULL_TEMPTATION, FULL_THROUGHPUT = 30.0, 10.0, 2.0, 2.5
"""Where each term reaches 1: seconds for each standing vehicle, and then vehicles for each approach."""

OWN_DELAY, DOWNSTREAM_DELAY, NEIGHBOUR_DELAY, PEDESTRIAN_WAIT, SPILLBACK_DELAY = range(len(PARTS))


@kernel
def earn(control: Control) -> None:
    """Book an interval's reward for learning. Dividing by the demand lets quiet intersections teach as much as busy."""
    clock = control.clock[0]
    steps = clock.interval / STEP
    for index, signal in enumerate(control.signals):
        after = clock.upstream_share * signal.lost_after
        walking = PEDESTRIAN_WEIGHT * clock.interval * _at_kerb(control, signal) if signal.has_crossings else 0.0
        before = clock.spillback_share * clock.interval * signal.holds_up
        seconds = signal.lost + after + walking + before
        signal.rate = -math.asinh(seconds / steps / (signal.demand + 1) / clock.linear_delay)
        kept = 1.0 if signal.partner == index else 1 - clock.neighbour_share
        price = kept * steps * signal.rate / seconds if seconds else 0.0
        signal.earned[OWN_DELAY] += price * signal.lost
        signal.earned[DOWNSTREAM_DELAY] += price * after
        signal.earned[PEDESTRIAN_WAIT] += price * walking
        signal.earned[SPILLBACK_DELAY] += price * before
        signal.lost, signal.lost_after = 0, 0
    for index, signal in enumerate(control.signals):
        if signal.partner != index:
            signal.earned[NEIGHBOUR_DELAY] += clock.neighbour_share * steps * control.signals[signal.partner].rate


@inline
def _at_kerb(control: Control, signal: Record) -> int:
    count = 0
    for index in range(signal.first_link, signal.end_link):
        count += 0 if is_lit(control.links[index]) else control.links[index].waiting
    return count


@kernel
def grade_step(control: Control) -> None:
    """Fill every signal's `terms` from the true sightings, and add them to its sums."""
    for signal in control.signals:
        for term in range(len(TERMS)):
            signal.terms[term] = 0
    for place in range(control.clock[0].sighted):
        sighting = control.sightings[place]
        if sighting.speed < HALTED:
            gate = control.gates[sighting.movement]
            terms = control.signals[gate.intersection].terms
            terms[WAIT] += sighting.waited * (EMERGENCY_WEIGHT if sighting.emergency else 1)
            terms[QUEUE] += 1
            terms[CONFLICT_RISK] += not is_green(control, gate)
    for gate in control.gates:
        if gate.in_step:
            control.signals[gate.intersection].terms[THROUGHPUT] += gate.in_step
    for signal in control.signals:
        terms, lanes = signal.terms, max(signal.end_approach - signal.first_approach, 1)
        terms[WAIT] /= max(terms[QUEUE], lanes) * FULL_WAIT
        terms[QUEUE] /= lanes * FULL_QUEUE
        terms[CONFLICT_RISK] *= (1 - signal.compliance) / (lanes * FULL_TEMPTATION)
        terms[THROUGHPUT] /= lanes * FULL_THROUGHPUT
        reward = 1.0
        for term in range(REWARD):
            terms[term] = min(terms[term], 1)
            reward += WEIGHTS[term] * terms[term]
        terms[REWARD] = min(max(reward, 0), 1)
        for term in range(len(TERMS)):
            signal.term_sums[term] += terms[term]
