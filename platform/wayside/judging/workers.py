"""Sharing numbered tasks between this process and as many others as pay for their start."""

import multiprocessing
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any, Protocol

import cloudpickle
import psutil

from wayside.cli.terminal import printable

START_SECONDS = 2.0
"""About what a worker takes to import and to load the compiled simulator."""
POLL_SECONDS = 0.1


class Job(Protocol):
    def prepare(self) -> None:
        """Do what is slow only the first time in a process."""

    def run(self, task: int) -> Any:
        """The same in every process, and never None."""


def in_processes(job: Job, tasks: int, processes: int) -> Generator[tuple[int, Any], None, None]:
    """Each task's number and result, as they come. Closing the generator ends the workers.

    This process works from the start, so no job waits for workers and a small one never has any. It also repeats the
    task of a worker that fails, so an error is raised here just as it would be without workers.
    """
    job.prepare()
    crew = _Crew(job, tasks, min(processes, tasks) - 1)
    try:
        for _ in range(tasks):
            task = crew.take() if crew.returned.empty() else None
            task, result = crew.returned.get() if task is None else (task, None)
            if result is None:
                result = job.run(task)
                crew.done_here += 1
            yield task, result
    finally:
        crew.dismiss()
    if crew.faults:
        print(printable(f"A worker stopped, and the others took over: {crew.faults[0]}"), file=sys.stderr)


class _Crew:
    """Each worker has a thread here that starts it and feeds it."""

    def __init__(self, job: Job, tasks: int, size: int) -> None:
        self.returned: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        """Tasks that workers took, each with its result or None."""
        self.faults: list[str] = []
        self.done_here = 0
        # Now, since playing fills the job's caches and a thread could copy them half filled.
        self._frozen = cloudpickle.dumps(job) if size else b""
        self._waiting, self._began = deque(range(tasks)), time.monotonic()
        self._over, self._starting = threading.Event(), threading.Lock()
        self._processes: list[BaseProcess] = []
        self._threads = [threading.Thread(target=self._employ, args=(rank,), daemon=True) for rank in range(size)]
        for thread in self._threads:
            thread.start()

    def take(self) -> int | None:
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def dismiss(self) -> None:
        with self._starting:
            self._over.set()
        for process in self._processes:
            _kill_with_children(process)
        for thread in self._threads:
            thread.join()

    def _would_pay(self, rank: int) -> bool:
        """Whether, at this process's pace, enough is left to keep one more busy for as long as it takes to start."""
        elapsed, left = time.monotonic() - self._began, len(self._waiting)
        seconds_left = left * elapsed / max(self.done_here, 1)
        return elapsed >= START_SECONDS / 2 and left > rank and seconds_left >= (rank + 2) * START_SECONDS

    def _employ(self, rank: int) -> None:
        while not self._would_pay(rank):
            if self._over.wait(POLL_SECONDS):
                return
        task = None
        try:
            with self._start() as worker:
                worker.send_bytes(self._frozen)
                _answer(worker)
                while (task := self.take()) is not None:
                    worker.send(task)
                    self.returned.put((task, _answer(worker)))
        except Exception as error:
            if not self._over.is_set():
                self.faults.append(str(error) or "it was killed, perhaps for lack of memory")
            if task is not None:
                self.returned.put((task, None))

    def _start(self) -> Connection:
        # A fork would share a simulator's open connections and the threads' locks.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with self._starting, theirs:
            if not self._over.is_set():
                process = context.Process(target=_work, args=(theirs,))
                process.start()
                self._processes.append(process)
        return ours


def _answer(worker: Connection) -> Any:
    result, fault = worker.recv()
    if fault:
        raise RuntimeError(fault)
    return result


def _work(parent: Connection) -> None:
    """Ends when the pipe closes, so also when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        job = pickle.loads(parent.recv_bytes())
        parent.send((job.prepare(), None))
        while True:
            parent.send((job.run(parent.recv()), None))
    except Exception as error:
        with suppress(OSError):
            parent.send((None, f"{type(error).__name__}: {error}"))


def _kill_with_children(process: BaseProcess) -> None:
    children: list[psutil.Process] = []
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True) if process.is_alive() else []
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.join()
