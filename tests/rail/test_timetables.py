"""A timetable in, and the table of times out."""

import csv
import json
from contextlib import suppress

import numpy as np
import pytest

from tracks import as_data, passing_loop
from wayside.evaluate import evaluate
from wayside_envs.errors import InputError
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.timetables import read_timetable
from wayside_envs.rail.simulator import Options
from wayside_envs.spreadsheet import write_workbook

STATIONS = "station,row,column\nWest,0,2\nMühle,0,9\nMühle,1,9\n=East,0,17\n"
CLEAN = "train,station,arrival,departure\nR 1,West,,23:50\nR 1,Mühle,23:58,00:03\nR 1,=East,00:15,\n"


@pytest.fixture
def save(tmp_path):
    (tmp_path / "map.json").write_text(json.dumps({"grid": passing_loop().grid.tolist()}))
    (tmp_path / "stations.csv").write_text(STATIONS, "utf-8")

    def save(text, encoding="utf-8"):
        (tmp_path / "day.csv").write_text(text, encoding)
        return tmp_path / "day.csv"

    return save


def times(path):
    options = Options(service="full")
    evaluate(RAIL, options, shortest_path, RAIL.sources(path, options), [0], save_actions=path.with_name("out"))
    [table] = path.with_name("out").glob("*.times.csv")
    return list(csv.reader(table.read_text("utf-8-sig").splitlines()))


def test_planned_and_actual_times_come_out_by_name(save):
    """Keeping right, 8 cells to the stop and 9 beyond, at a cell a minute."""
    assert times(save(CLEAN)) == [
        ["train", "station", "planned_arrival", "arrival", "planned_departure", "departure", "status"],
        ["R 1", "West", "", "", "23:50", "23:51", "departed"],
        ["R 1", "Mühle", "23:58", "23:59", "24:03", "24:03", "served"],
        ["R 1", "'=East", "24:15", "24:11", "", "", "arrived"],
    ]


def test_a_ring_line_ends_at_another_platform(save):
    ring = "train,station,arrival,departure,speed\nRing,Mühle,,5,1/2\nRing,West,30,32\nRing,Mühle,70,\n"
    assert [row[-1] for row in times(save(ring))[1:]] == ["departed", "served", "arrived"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_a_spreadsheet_saves_it_reads_the_same(save, encoding):
    messy = "Winter;;;;\n\nNote;Departure;ARRIVAL; Train ;Station\nx;23:50:00;;R 1;west\n;;;;\n"
    messy += ";0:03;23:58;;MÜHLE \n;;24:15;R 1;=East\n"
    assert as_data(read_timetable(save(messy, encoding))) == as_data(read_timetable(save(CLEAN)))


def test_a_workbook_reads_the_same(save):
    path = save(CLEAN)
    write_workbook(path.with_suffix(".xlsx"), {"Notes": [["Winter"]], "Day": csv.reader(CLEAN.splitlines())})
    (source,) = RAIL.sources(path.with_suffix(".xlsx"), Options())
    assert as_data(source.draw(0)) == as_data(read_timetable(path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("R 1,Mühle", "R 1,Muhle", "row 3: the map has no station 'Muhle'; did you mean 'Mühle'"),
        ("23:58", "58", "row 3: the arrival or departure is '58'; it must be a time such as"),
        ("00:15", "00:01", "row 4: '00:01' is before the train's previous time"),
        ("R 1,=East", "R 2,=East", "row 4: train 'R 2' has only one stop"),
        ("R 1,=East", "R 1,West", "row 4: train 'R 1' would end on first touching 'West'"),
        ("arrival,", "due,", "row 1: there is no column 'arrival'"),
    ],
)
def test_a_fault_is_named_with_its_row(save, old, new, message):
    with pytest.raises(InputError, match=rf"day\.csv: {message}"):
        read_timetable(save(CLEAN.replace(old, new)))


def test_a_damaged_file_loads_or_is_refused(save):
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(150):
        at = rng.integers(len(CLEAN))
        with suppress(InputError):
            loaded += read_timetable(save(CLEAN[:at] + rng.choice([*',;:"\n09 \0']) + CLEAN[at + 1 :])).agent_count
    assert 0 < loaded < 150
