import os
import threading
from pathlib import Path

import joblib
import pytest

from wayside.judging import parallel
from wayside.judging.parallel import in_processes, paying_workers
from wayside_envs.errors import InputError

HOME = os.getpid()


@pytest.fixture
def eager(monkeypatch):
    """Workers take all tasks but the first."""
    monkeypatch.setattr(parallel, "paying_workers", lambda seconds, left: left if seconds else 0)


def results(job, tasks=4, workers=2):
    found = []
    in_processes(job, tasks, workers, lambda *entry: found.append(entry))
    assert sorted(task for task, _ in found) == [*range(tasks)]
    return [result for _, result in sorted(found)]


def test_the_tasks_of_a_worker_that_dies_are_done_again(eager, caplog):
    assert results(lambda task: os._exit(1) if task == 2 and os.getpid() != HOME else task**2) == [0, 1, 4, 9]
    assert caplog.messages == ["A worker stopped, perhaps for lack of memory. Going on with 1."]


def test_a_workers_error_is_raised_as_it_is(eager):
    def job(task):
        if os.getpid() != HOME:
            raise InputError("far: bad luck")

    with pytest.raises(InputError, match=r"^far: bad luck$"):
        results(job)


def test_each_call_has_workers_with_the_present_folder_and_environment(eager, monkeypatch):
    for name in "ab":
        Path(name).mkdir()
        monkeypatch.chdir(name)
        monkeypatch.setenv("MODEL_NAME", name)
        seen = results(lambda task: (Path.cwd().name, os.environ["MODEL_NAME"], os.getpid() == HOME))
        assert seen == [(name, name, True), *[(name, name, False)] * 3]


def test_work_that_cannot_be_pickled_stays_here(eager, caplog):
    lock = threading.Lock()
    assert results(lambda task: (lock.locked(), os.getpid())) == [(False, HOME)] * 4
    assert "cannot be sent to others" in caplog.text


@pytest.mark.parametrize(
    ("seconds", "left", "wanted"),
    [([], 99, 0), ([1.5], 99, 0), ([1.5, 0.01], 99, 0), ([2, 0.3, 0.3], 15, 1), ([2, 1], 30, 10), ([60], 2, 2)],
)
def test_only_as_many_workers_start_as_the_work_that_is_left_pays_for(seconds, left, wanted):
    assert paying_workers(seconds, left) == wanted


def test_a_small_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(parallel, "START_SECONDS", 1000)
    monkeypatch.setattr(joblib, "Parallel", None)
    assert results(str, 3, 8) == ["0", "1", "2"]
