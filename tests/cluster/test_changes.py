"""The copy that `wayside fetch` keeps."""

import io
import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from wayside.cluster.changes import INDEX_FILE, RECORD_FILE, Copy, pack_changes
from wayside.storage.paths import LocalPath, locate
from wayside_envs.errors import InputError

STORED = Path(__file__).parents[1] / "stored" / "fetched-1"


@pytest.fixture
def run(tmp_path):
    for name in ("run.json", "tensorboard/events", "checkpoints/1/state", ".lock", "checkpoints/.2.partial/state"):
        put(tmp_path / "run" / name, name.encode())
    return tmp_path / "run"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def put(file, content, mode="wb"):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open(mode) as opened:
        opened.write(content)


def contents(folder):
    files = {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return {name.as_posix(): own for name, own in files.items() if not any(part[0] == "." for part in name.parts)}


def fetch(run, home, source="the run"):
    """Returns the bytes that travelled."""
    copy, archive = Copy(locate(home)), io.BytesIO()
    pack_changes(run, source, copy.held(), archive)
    copy.apply(archive)
    return len(archive.getvalue())


def test_the_copy_follows_any_changes(run, home):
    rng = np.random.default_rng(0)
    for _ in range(60):
        file = run / "abc"[rng.integers(3)] / "xy"[rng.integers(2)]
        if (change := rng.integers(4)) < 3:
            put(file, rng.bytes(rng.integers(3)), "ab" if change else "wb")
        else:
            shutil.rmtree(file.parent, ignore_errors=True)
        fetch(run, home)
        assert contents(home) == contents(run)
        assert {entry.name for entry in home.iterdir()} == {
            RECORD_FILE,
            *(name.split("/")[0] for name in contents(run)),
        }
    assert not list(home.rglob("*.partial"))


def test_only_new_events_travel_and_reach_a_reader_that_has_the_file_open(run, home):
    put(run / "tensorboard/events", np.random.default_rng(0).bytes(100_000))
    assert fetch(run, home) > 100_000
    with (home / "tensorboard/events").open("rb") as watching:
        watching.read()
        put(run / "tensorboard/events", b"new", "ab")
        assert fetch(run, home) < 2000
        assert watching.read() == b"new"


def test_nothing_of_the_users_is_replaced_or_deleted(run, home):
    def refused(cause, **keywords):
        before = contents(home)
        with pytest.raises(InputError, match=f"{cause}.*choose another --into"):
            fetch(run, home, **keywords)
        assert contents(home) == before

    put(home / "notes", b"mine")
    refused("holds no fetched run")
    (home / "notes").unlink()
    fetch(run, home)
    refused("holds a copy of the run", source="another")

    put(home / "checkpoints/1/notes", b"mine")
    shutil.rmtree(run / "checkpoints/1")
    fetch(run, home)
    assert contents(home) == contents(run) | {"checkpoints/1/notes": b"mine"}
    put(run / "checkpoints/1/notes", b"theirs")
    refused("has a checkpoints/1/notes of its own")
    put(home / "run.json", b"resumed here")
    refused("run.json has been changed")


def test_a_copy_takes_up_what_another_process_has_fetched_meanwhile(run, home):
    waiting, archive = Copy(locate(home)), io.BytesIO()
    fetch(run, home)
    put(run / "run.json", b"later")
    pack_changes(run, "the run", waiting.held(), archive)
    waiting.apply(archive)
    assert contents(home) == contents(run)


def test_a_fetch_that_was_broken_off_is_completed_by_the_next(run, home, monkeypatch):
    def write(place, content, write=LocalPath.write):
        if place.name == "run.json":
            raise KeyboardInterrupt
        write(place, content)

    fetch(run, home)
    for name in contents(run):
        put(run / name, b"later")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalPath, "write", write)
        fetch(run, home)
    assert contents(home) != contents(run)
    fetch(run, home)
    assert contents(home) == contents(run)


@pytest.mark.parametrize("name", ["../outside", "{}/outside"])
def test_a_name_outside_the_copy_is_refused(home, tmp_path, name):
    name, archive = name.format(tmp_path), io.BytesIO()
    with ZipFile(archive, "w") as packed:
        packed.writestr(INDEX_FILE, json.dumps({"source": "s", "files": {name: {"start": 0, "sha256": ""}}}))
        packed.writestr(f"files/{name}", "")
    with pytest.raises(InputError, match="not a name within a folder"):
        Copy(locate(home)).apply(archive)
    assert not (tmp_path / "outside").exists()


def test_a_stored_copy_is_brought_up_to_date(run, home):
    shutil.copytree(STORED, home)
    fetch(run, home)
    assert contents(home) == contents(run)
