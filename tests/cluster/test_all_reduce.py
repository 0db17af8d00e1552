import socket
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from wayside.learning.all_reduce import AllReduce, PeerLostError, invitations, schedule

PARTS = {"swap": ["send", "add"]}


def played(steps):
    """Whose values each rank ends with."""
    held, wires = [Counter([rank]) for rank in range(len(steps))], defaultdict(deque)
    left = [deque((peer, part) for peer, action in own for part in PARTS.get(action, [action])) for own in steps]
    while before := sum(map(len, left)):
        for rank, own in enumerate(left):
            while own and (own[0][1] == "send" or wires[own[0][0], rank]):
                peer, part = own.popleft()
                if part == "send":
                    wires[rank, peer].append(held[rank])
                else:
                    held[rank] = wires[peer, rank].popleft() + (held[rank] if part == "add" else Counter())
        assert sum(map(len, left)) < before, "they wait for each other"
    assert not any(wires.values())
    return held


def together(method, ends, arguments):
    """Each end's error, or None."""
    with ThreadPoolExecutor(len(ends)) as threads:
        calls = [threads.submit(method, end, own) for end, own in zip(ends, arguments, strict=True)]
    return [call.exception() for call in calls]


def group(nodes, timeout=60):
    ends = [AllReduce("127.0.0.1") for _ in nodes]
    return ends, invitations(nodes, [end.address for end in ends], timeout)


def test_every_learner_ends_with_each_value_once():
    rng = np.random.default_rng(0)
    for size, nodes in rng.integers(1, [40, 12], (200, 2)):
        held = played(schedule(rng.integers(nodes, size=size).tolist()))
        assert held == [Counter(range(size))] * size


def test_64_nodes_of_16_cross_the_network_six_times_through_one_learner_each():
    steps = schedule([rank // 16 for rank in range(1024)])
    crossings = [sum(step.peer // 16 != rank // 16 for step in own) for rank, own in enumerate(steps)]
    assert crossings == ([6] + [0] * 15) * 64
    assert max(map(len, steps)) == 4 + 6 + 4


@pytest.mark.parametrize(("nodes", "size"), [("aa", 5_000_000), ("aabbbc", 1001), ("abc", 1)])
def test_the_sum_is_the_same_to_the_bit_for_all_also_beyond_what_a_socket_holds(nodes, size):
    ends, invited = group(nodes)
    values = np.random.default_rng(0).random((len(nodes), size), np.float32)
    expected = values.sum(axis=0, dtype=np.float64)
    assert not any(together(AllReduce.join, ends, invited) + together(AllReduce.__call__, ends, values))
    assert (values == values[0]).all()
    np.testing.assert_allclose(values[0], expected, rtol=1e-6)


@pytest.mark.parametrize(("fault", "timeout"), [("gone", 600), ("silent", 0.3)])
def test_all_learn_of_a_lost_peer_and_can_go_on_without_it(fault, timeout):
    ends, invited = group("aabbc", timeout)
    together(AllReduce.join, ends, invited)
    lost = ends.pop(3)
    if fault == "gone":
        lost.leave()
    errors = together(AllReduce.__call__, ends, np.ones((4, 9), np.float32))
    assert all(isinstance(error, PeerLostError) for error in errors)

    together(AllReduce.join, ends, invitations("aabc", [end.address for end in ends], 60))
    together(AllReduce.__call__, ends, values := np.ones((4, 9), np.float32))
    assert (values == 4).all()


def test_a_caller_without_the_groups_secret_is_turned_away():
    ends, invited = group("ab")
    with socket.create_connection(ends[0].address) as stranger:
        stranger.sendall(bytes(32) + (1).to_bytes(4))
        together(AllReduce.join, ends, invited)
        together(AllReduce.__call__, ends, values := np.ones((2, 3), np.float32))
        assert stranger.recv(1) == b""
    assert (values == 2).all()
