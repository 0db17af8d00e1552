"""Sums of an array over all learners, in few steps.

With gradients as small as ours, the steps are the cost. Torch's Gloo takes two for each learner, round a ring, and its
threads spin on cores that the learners need. Here 64 nodes of 16 learners take 6 steps across the network.
"""

import secrets
import selectors
import socket
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

Address = tuple[str, int]
GREETING_SECONDS = 2
"""How long a connection may take to say which learner it is."""
RANK_BYTES = 4


class PeerLostError(Exception):
    """Another learner has died, is silent, or cannot be reached."""


class Step(NamedTuple):
    peer: int
    action: Literal["swap", "send", "add", "take"]
    """`swap` is `send` and `add` at once. `take` replaces the values with the peer's."""


class Invitation(NamedTuple):
    """One learner's part in a group."""

    rank: int
    steps: list[Step]
    peers: dict[int, Address]
    secret: bytes
    """Keeps out strangers, and the connections of earlier groups."""
    timeout: float | None


def invitations(nodes: Sequence[Hashable], addresses: Sequence[Address], timeout: float | None) -> list[Invitation]:
    """For a new group of learners on these nodes."""
    secret = secrets.token_bytes(32)
    return [
        Invitation(rank, steps, {step.peer: addresses[step.peer] for step in steps}, secret, timeout)
        for rank, steps in enumerate(schedule(nodes))
    ]


def schedule(nodes: Sequence[Hashable]) -> list[list[Step]]:
    """Each node sums within itself. The nodes' first learners then sum among themselves, and pass the result on."""
    ranks: dict[Hashable, list[int]] = {}
    for rank, node in enumerate(nodes):
        ranks.setdefault(node, []).append(rank)
    moves = [move for own in ranks.values() for move in _doubling(own)]
    if len(ranks) > 1:
        moves += _doubling([own[0] for own in ranks.values()])
        moves += [move for own in ranks.values() for move in _broadcast(own)]
    steps: list[list[Step]] = [[] for _ in nodes]
    for rank, step in moves:
        steps[rank].append(step)
    return steps


def _doubling(ranks: list[int]) -> Iterator[tuple[int, Step]]:
    """Pairs swap their sums, at doubling distances. Ranks beyond a power of two go through one that is within it."""
    rounds = len(ranks).bit_length() - 1
    guests = list(zip(ranks, ranks[1 << rounds :], strict=False))
    for host, guest in guests:
        yield from [(guest, Step(host, "send")), (host, Step(guest, "add"))]
    for bit in range(rounds):
        yield from ((ranks[place], Step(ranks[place ^ (1 << bit)], "swap")) for place in range(1 << rounds))
    for host, guest in guests:
        yield from [(host, Step(guest, "send")), (guest, Step(host, "take"))]


def _broadcast(ranks: list[int]) -> Iterator[tuple[int, Step]]:
    """From the first. Those that have the values double in each round."""
    for bit in range((len(ranks) - 1).bit_length()):
        for sender, receiver in zip(ranks[: 1 << bit], ranks[1 << bit :], strict=False):
            yield from [(sender, Step(receiver, "send")), (receiver, Step(sender, "take"))]


class AllReduce:
    """One learner's end. It listens at `address`, and can `join` one group after another."""

    def __init__(self, host: str) -> None:
        self._listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.address: Address = self._listener.getsockname()[:2]
        self.seconds = 0.0
        """Spent in sums so far, waiting included."""
        self._links: dict[int, socket.socket] = {}
        self._selector = selectors.DefaultSelector()

    def join(self, invitation: Invitation) -> None:
        """Of two peers, the later calls the earlier."""
        self.leave()
        self._invitation = rank, _, peers, secret, timeout = invitation
        for peer in sorted(peers):
            try:
                if peer < rank:
                    self._links[peer] = socket.create_connection(peers[peer], timeout)
                    self._links[peer].sendall(secret + rank.to_bytes(RANK_BYTES))
                while peer not in self._links:
                    self._accept()
                self._links[peer].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._links[peer].setblocking(False)
            except OSError as error:
                raise self._lost(peer, error) from error

    def __call__(self, values: np.ndarray) -> None:
        """Replace the values with their sum, which is the same to the bit for all learners."""
        start, theirs, nothing = time.perf_counter(), np.empty_like(values), values[:0]
        for peer, action in self._invitation.steps:
            incoming = {"send": nothing, "take": values}.get(action, theirs)
            try:
                self._transfer(self._links[peer], values if action in ("swap", "send") else nothing, incoming)
            except OSError as error:
                raise self._lost(peer, error) from error
            if incoming is theirs:
                values += theirs
        self.seconds += time.perf_counter() - start

    def leave(self) -> None:
        """Learners that wait for this one then fail at once, and pass that on in the same way."""
        while self._links:
            self._links.popitem()[1].close()

    def _accept(self) -> None:
        secret = self._invitation.secret
        self._listener.settimeout(self._invitation.timeout)
        link, greeting = self._listener.accept()[0], b""
        link.settimeout(GREETING_SECONDS)
        with suppress(OSError):
            greeting = link.recv(len(secret) + RANK_BYTES)
        if secrets.compare_digest(greeting[:-RANK_BYTES], secret):
            self._links[int.from_bytes(greeting[-RANK_BYTES:])] = link
        else:
            link.close()

    def _transfer(self, link: socket.socket, outgoing: np.ndarray, incoming: np.ndarray) -> None:
        """Both ways at once, since two peers that each sent first would fill their buffers and wait for ever."""
        unsent, unread = outgoing.view(np.uint8).data, incoming.view(np.uint8).data
        while events := selectors.EVENT_WRITE * bool(unsent) | selectors.EVENT_READ * bool(unread):
            self._selector.register(link, events)
            try:
                ready = sum(own for _, own in self._selector.select(self._invitation.timeout))
            finally:
                self._selector.unregister(link)
            if not ready:
                raise TimeoutError("timed out")
            with suppress(BlockingIOError):
                if ready & selectors.EVENT_WRITE:
                    unsent = unsent[link.send(unsent) :]
                if ready & selectors.EVENT_READ:
                    if not (count := link.recv_into(unread)):
                        raise ConnectionError("it closed the connection")
                    unread = unread[count:]

    def _lost(self, peer: int, error: OSError) -> PeerLostError:
        self.leave()
        host, port = self._invitation.peers[peer]
        return PeerLostError(f"the learner at {host}, port {port}: {error.strerror or error}")
