import multiprocessing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from compare.chores import Chores
from wayside.judging import workers
from wayside.judging.workers import in_processes


@pytest.mark.parametrize(("fate", "cause"), [("dies", "it was killed"), ("raises", "MemoryError: too much")])
def test_the_task_of_a_worker_that_fails_is_done_again(fate, cause, monkeypatch, capfd):
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    assert sorted(in_processes(Chores(Path("log"), fate), 3, 2)) == [(0, 0), (1, 1), (2, 4)]
    [line] = capfd.readouterr().err.splitlines()
    assert cause in line


def test_stopping_early_ends_the_workers_and_what_they_started(monkeypatch, capfd):
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    coming = in_processes(Chores(Path("log"), "hangs"), 3, 2)
    assert next(coming) == (0, 0)
    started = [psutil.Process(int(number)) for number in Path("log").read_text().split()[2:]]
    coming.close()
    _, alive = psutil.wait_procs(started, timeout=0.5)
    assert (len(started), [own for own in alive if own.status() != psutil.STATUS_ZOMBIE]) == (2, [])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("seconds", "done", "left", "wanted"),
    [(0.5, 1, 999, 0), (3, 90, 10, 0), (3, 30, 70, 2), (3, 1, 99, 7), (60, 0, 2, 2), (60, 9, 0, 0)],
)
def test_only_as_many_workers_start_as_the_work_that_is_left_pays_for(seconds, done, left, wanted, monkeypatch):
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=iter([0, *[seconds] * 7]).__next__))
    crew = workers._Crew(None, left, 0)
    crew.done_here = done
    assert sum(map(crew._would_pay, range(7))) == wanted


def test_a_small_job_starts_no_process(monkeypatch, capsys):
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(multiprocessing, "get_context", None)
    job = SimpleNamespace(prepare=list, run=str)
    assert list(in_processes(job, 3, 8)) == [(0, "0"), (1, "1"), (2, "2")]
    assert capsys.readouterr().err == ""
