"""A run resumes only on the scenarios that it began with."""

import json
import os
import shutil
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest

import sumo_street
from cluster.filed_domain import FILED, FiledSigns
from object_store import ObjectStore
from stand_in_run import go_on, open_run, refused
from toy_domains import Source
from wayside.config import load_experiment
from wayside.storage import input_files
from wayside.storage.input_files import fingerprints, first_change
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.registry import load_domain, open_sources

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / "levels").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name, text in {"levels/a.txt": "3", "levels/b.txt": "4", "map.txt": "5", "exam.txt": "6"}.items():
        Path(name).write_text(text)


def on(domain, scenarios, **more):
    stages = [{"name": "all", "scenarios": scenarios}]
    return load_experiment({"domain": domain, "stop": {"decisions": 5000}, "curriculum": {"stages": stages}, **more})


def toy():
    return on(FILED, ["levels", {"map": "map.txt"}], validation={"scenarios": "exam.txt", "episodes": 1})


@pytest.fixture
def begun(run):
    with open_run(toy(), run) as folder:
        go_on(folder, until=1000)
    return run


@pytest.mark.parametrize(
    ("name", "text", "change"),
    [
        ("exam.txt", "7", "has changed"),
        ("map.txt", "7", "has changed"),
        ("levels/b.txt", "7", "has changed"),
        ("levels/c.txt", "7", "is new"),
        ("levels/a.txt", None, "is gone"),
    ],
)
def test_an_edited_scenario_is_refused_by_name(begun, name, text, change):
    Path(name).write_text(text) if text else Path(name).unlink()
    refused(toy(), begun, f"cannot be resumed, since {name} {change}; .*start_from={begun}$")


def test_the_same_content_resumes_when_it_is_touched_resaved_or_moved(begun, tmp_path):
    os.utime("exam.txt", (1, 1))
    Path("levels/a.txt").write_text("3\n")
    Path("levels/notes.md").write_text("No domain reads this.")
    os.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    with open_run(toy(), begun, resume=True) as folder:
        assert folder.latest == 1000


def test_a_run_without_hashes_resumes_and_has_them_from_then_on(begun):
    stored = json.loads((begun / "run.json").read_text())
    del stored["inputs"]
    (begun / "run.json").write_text(json.dumps(stored | {"format": 1}))
    Path("exam.txt").write_text("7")
    with open_run(toy(), begun, resume=True) as folder:
        assert folder.latest == 1000
    Path("exam.txt").write_text("8")
    refused(toy(), begun, "exam.txt has changed")


def change_by(edit, domain, scenarios):
    before = json.loads(json.dumps(fingerprints(on(domain, scenarios))))
    edit()
    return first_change(before, fingerprints(on(domain, scenarios)))


def test_a_file_that_a_domain_reads_only_later_counts_by_its_bytes():
    class Lazy(FiledSigns):
        def sources(self, scenarios, options):
            return [Source(3)]

    edit = lambda: Path("levels/b.txt").write_text("9")  # noqa: E731
    assert change_by(edit, Lazy("lazy", contrary=False), "levels") == "levels/b.txt has changed"


def test_rail_files_count_in_zips_and_as_maps():
    (source,) = open_sources(load_domain("rail"), {"stations": 4, "trains": 2, "networks": 2})

    def pack(compression):
        with ZipFile("lines.zip", "w", compression) as archive:
            archive.write("line.pkl")

    write_scenario(source.draw(0), Path("line.pkl"))
    pack(ZIP_STORED)
    assert change_by(lambda: pack(ZIP_DEFLATED), "rail", "lines.zip") is None
    (other,) = open_sources(load_domain("rail"), {"stations": 5, "trains": 2, "networks": 1})
    redraw = lambda: write_scenario(other.draw(0), Path("line.pkl"))  # noqa: E731
    assert change_by(redraw, "rail", {"map": "line.pkl", "trains": 2}) == "line.pkl has changed"
    assert change_by(lambda: pack(ZIP_DEFLATED), "rail", "lines.zip") == "lines.zip has changed"


def test_the_files_that_a_sumo_config_names_count_wherever_they_are(tmp_path):
    demand = tmp_path / "demand.rou.xml"
    demand.write_text(sumo_street.DEMAND)
    Path("street.net.xml").write_text(sumo_street.network())
    inputs = f'<net-file value="../street.net.xml"/><route-files value="{demand}"/>'
    Path("levels/a.sumocfg").write_text(f"<configuration><input>{inputs}</input></configuration>")
    resave = lambda: demand.write_text(f"<!-- Saved again. -->\n{sumo_street.DEMAND}")  # noqa: E731
    assert change_by(resave, "signals", "levels/a.sumocfg") is None
    busier = lambda: demand.write_text(sumo_street.DEMAND.replace('period="5"', 'period="4"'))  # noqa: E731
    assert change_by(busier, "signals", "levels/a.sumocfg") == f"{demand} has changed"
    slower = lambda: Path("street.net.xml").write_text(sumo_street.network().replace("13.89", "9"))  # noqa: E731
    assert change_by(slower, "signals", "levels/a.sumocfg") == "levels/../street.net.xml has changed"


def test_the_padding_in_an_array_of_records_is_no_content():
    record = np.dtype([("lane", np.int8), ("time", np.float64)], align=True)
    clean, dirty = np.zeros(3, record), np.full(3 * record.itemsize, 255, np.uint8).view(record)
    dirty["lane"] = dirty["time"] = 0
    assert input_files._loaded_hash([clean]) == input_files._loaded_hash([dirty]) is not None
    dirty["time"][1] = 1
    assert input_files._loaded_hash([clean]) != input_files._loaded_hash([dirty])


def test_the_tables_of_a_cargo_folder_count():
    table = shutil.copytree(EXAMPLES / "cargo" / "rhine", Path("rhine")) / "shipments.csv"
    lines = table.read_text().splitlines()
    assert change_by(lambda: table.write_text("\r\n".join(lines)), "cargo", "rhine") is None
    assert change_by(lambda: table.write_text("\n".join(lines[:-1])), "cargo", "rhine") == f"{table} has changed"


def test_each_entry_is_opened_once(run, monkeypatch):
    calls, sources = [], FiledSigns.sources
    monkeypatch.setattr(FiledSigns, "sources", lambda *given: calls.append(given[1]) or sources(*given))
    with open_run(on(FILED, "levels", validation={"scenarios": "levels"}), run):
        assert calls == [Path("levels")]


def test_a_generators_file_counts_behind_a_uri(monkeypatch):
    monkeypatch.setattr(ObjectStore, "objects", {"maps/a.txt": b"5"})
    settings, edit = {"map": "fsspec+objects://maps/a.txt"}, lambda: ObjectStore.objects.update({"maps/a.txt": b"12"})
    assert on(FILED, settings).max_agents == 5
    assert change_by(edit, FILED, settings) == "fsspec+objects://maps/a.txt has changed"
