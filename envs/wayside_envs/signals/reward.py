"""The reward for learning, which is delay, and the tasks' reward, which grades them."""

import math

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import EMERGENCY_WEIGHT, HALTED, TERMS, Control
from wayside_envs.signals.sensing import is_green

WAIT, QUEUE, CONFLICT_RISK, THROUGHPUT, REWARD = range(len(TERMS))
WEIGHTS = (-0.4, -0.3, -0.2, 0.1)
FULL_WAIT, FULL_QUEUE, FULL_TEMPTATION, FULL_THROUGHPUT = 30.0, 10.0, 2.0, 2.5
"""Where each term reaches 1: seconds for each standing vehicle, and then vehicles for each approach."""

LONG_DELAY = 100.0
"""Beyond this delay for each vehicle, the reward for learning grows only as its logarithm."""
PARTS = ("own_delay", "downstream_delay", "neighbour_delay")
"""Of the reward for learning. The second comes with `upstream_share`, and the third with `neighbour_share`."""
OWN_DELAY, DOWNSTREAM_DELAY, NEIGHBOUR_DELAY = range(len(PARTS))


@inline
def learning_reward(signal: Record, upstream_share: float, parts: np.ndarray) -> float:
    """Dividing by the flow lets quiet intersections teach as much as busy ones. The parts share it by their seconds."""
    after = upstream_share * signal.lost_after
    seconds = signal.lost + after
    reward = -math.asinh(seconds / (signal.flow + 1) / LONG_DELAY)
    rate = reward / seconds if seconds else 0.0
    parts[OWN_DELAY], parts[DOWNSTREAM_DELAY], parts[NEIGHBOUR_DELAY] = rate * signal.lost, rate * after, 0
    return reward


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
        if gate.passed:
            control.signals[gate.intersection].terms[THROUGHPUT] += gate.passed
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
