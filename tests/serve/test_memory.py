"""The size of an episode, against what the allocator and the system report."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from wayside.serving.memory import bytes_held, reachable
from wayside.serving.tasks import open_tasks
from wayside_envs.dialect import Game


@pytest.mark.parametrize("scenario", ["logiflow/hard", "rail/small", "cargo/supply-hard", "signals/hard"])
def test_an_episode_measures_no_less_than_closing_it_frees(scenario):
    tasks = open_tasks([scenario], None, ())
    shared = reachable(tasks)

    def start(seed):
        return Game(tasks.domain, tasks.options, tasks.draw(tasks.find(None), seed))

    start(1)
    tracemalloc.start()
    try:
        game = start(2)
        measured = bytes_held(game, shared)
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        del game
        gc.collect()
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0 < 0.9 * freed < measured < freed + 2e6


def test_an_array_counts_once_and_whole_however_it_is_held():
    whole = np.zeros(10**6, np.uint8)
    for holder in (whole[:1], [whole, whole[1:], whole[::2]], lambda: whole, whole.view([("a", "u1")])[0]):
        assert 10**6 < bytes_held(holder) < 1.01 * 10**6
    assert bytes_held([whole[:1]], reachable(whole)) < 1000


def test_a_child_process_counts():
    script = "data = b'x' * 50_000_000; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        measured = bytes_held({"simulator": child})
        child.communicate(b"\n")
    assert 50e6 < measured < 100e6
