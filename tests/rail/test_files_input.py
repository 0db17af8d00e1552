"""Drawings, folders and zips as people save them, and files that are damaged or hostile."""

import copy
import json
import os
import pickle
import random
import zipfile
from datetime import date
from fractions import Fraction

import numpy as np
import pytest

from wayside_envs import scenario_files
from wayside_envs.errors import InputError
from wayside_envs.rail.files import pickles
from wayside_envs.rail.files.reading import read_map, read_scenarios
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.network import EAST, NORTH, WEST
from wayside_envs.rail.scenario import Malfunctions, RandomState, Scenario, Stop, Train

LINE = [4, *[1025] * 6, 256]  # straight track between two dead ends
DRAWING = {
    "grid": [LINE, LINE],
    "overpasses": [],
    "stations": [{"id": 5, "r": 0, "c": 1}, {"id": 5, "r": 1, "c": 1}, {"id": 2, "r": 0, "c": 6}],
    "timetables": [{"name": "IC 1", "scene": ["west"], "stops": [{"stationId": 5}]}],
    "flatlandLine": {
        "agent_positions": [[[[0, 1]], [[0, 3], [1, 3], [0, 4]], [[0, 6]]]],
        "agent_directions": [[[EAST], [EAST, EAST, NORTH]]],
        "agent_targets": [[0, 6]],
        "agent_speeds": [0.6],
    },
    "flatlandTimetable": {
        "earliest_departures": [[2, 9, 99]],
        "latest_arrivals": [[None, 7, 20]],
        "max_episode_steps": 40,
    },
}
TEXT = json.dumps(DRAWING, indent=1)
STATIONS = {
    "train_stations": [[((0, 2), 0), ((1, 2), 1)], [((0, 5), 0)]],
    "scenes_with_station": [["a", "b"], []],
    "level_free_positions": {(0, 4)},
}


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def put_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return path


@pytest.fixture
def drawing(tmp_path):
    return put(tmp_path / "drawing.json", TEXT)


@pytest.fixture
def pickled(drawing, tmp_path):
    (drawn,) = read_scenarios(drawing)
    block = RandomState.draw(np.random.default_rng(1))
    malfunctions = [Malfunctions(0.1, 1, 2, at_stops=True), Malfunctions(0.1, 1, 2, block_state=block)]
    write_scenario(Scenario.build("", drawn.network, [drawn.train(0)] * 2, 40, malfunctions), tmp_path / "saved.pkl")
    return tmp_path / "saved.pkl"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_drawing(tmp_path, encoding):
    text = TEXT.replace("\n", "\r\n").replace("1025", "1025.0")
    (scenario,) = read_scenarios(put(tmp_path / "Line.JSON", text.encode(encoding)))
    node = scenario.network.node
    stops = (
        Stop((node((0, 1), EAST),), 0, 2),
        Stop((node((0, 3), EAST), node((1, 3), EAST)), 7, 9),
        Stop((node((0, 6), EAST), node((0, 6), WEST)), 20, 0),
    )
    assert (scenario.name, scenario.max_steps, scenario.malfunctions) == ("Line", 40, ())
    assert scenario.train(0) == Train(stops, Fraction(3, 5))


def test_a_drawing_need_not_repeat_the_target_but_may_not_contradict_it(drawing, tmp_path):
    content = copy.deepcopy(DRAWING)
    content["flatlandLine"]["agent_positions"][0][-1] = [[0, 5]]
    with pytest.raises(InputError, match="train 0: the last entry of agent_positions"):
        read_scenarios(put(tmp_path / "other.json", json.dumps(content)))
    content["flatlandLine"]["agent_positions"][0].pop()
    (scenario,) = read_scenarios(put(tmp_path / "other.json", json.dumps(content)))
    assert scenario.train(0) == read_scenarios(drawing)[0].train(0)


MALFUNCTIONS = {
    "breakdown": {"malfunction_interval": 500, "malfunction_duration_min": 20, "malfunction_duration_max": 50},
    "departure": {"malfunction_interval": 5, "malfunction_duration_min": 2, "malfunction_duration_max": 4},
    "scheduled": [{"train": "IC 1", "step": 8, "duration": 4}, {"handle": 0, "step": 20, "duration": 1}],
}


def test_a_drawings_malfunctions(tmp_path):
    (scenario,) = read_scenarios(put(tmp_path / "a.json", json.dumps(DRAWING | {"malfunctions": MALFUNCTIONS})))
    assert scenario.malfunctions == (
        Malfunctions(0.2, 2, 4, at_stops=True),
        Malfunctions.scheduled(0, step=8, duration=4),
        Malfunctions.scheduled(0, step=20, duration=1),
        Malfunctions(0.002, 20, 50),
    )


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"malfunctions": {"weather": {}}}, "malfunctions: .* 'weather' is not modelled"),
        ({"malfunctions": {"breakdown": {"malfunction_rate": 0.1}}}, "'malfunction_rate' is not modelled"),
        ({"malfunctions": {"departure": {"malfunction_interval": 0}}}, "departure.malfunction_interval is 0"),
        ({"malfunctions": {"scheduled": [{"train": "S 9", "step": 1, "duration": 1}]}}, "'S 9'.* one timetable"),
        ({"malfunctions": {"scheduled": [{"handle": 1, "step": 1, "duration": 1}]}}, "scheduled breakdown is 1"),
        ({"malfunctionSpecs": MALFUNCTIONS["breakdown"]}, "'malfunctionSpecs' is not modelled"),
    ],
)
def test_other_malfunctions_in_a_drawing_are_refused_by_name(tmp_path, sections, message):
    with pytest.raises(InputError, match=rf"a\.json: .*{message}"):
        read_scenarios(put(tmp_path / "a.json", json.dumps(DRAWING | sections)))


def test_a_drawings_unknown_sections_and_trains_across_the_track_are_named(tmp_path, caplog):
    content = copy.deepcopy(DRAWING) | {"author": "me", "lines": []}
    content["flatlandLine"]["agent_directions"][0][0] = [NORTH]
    (scenario,) = read_scenarios(put(tmp_path / "a.json", json.dumps(content)))
    assert scenario.network.places[scenario.train(0).stops[0].platforms[0]].tolist() == [0, 1, NORTH]
    assert pickle.loads(pickle.dumps(scenario.network)).off_track == scenario.network.off_track
    sections, trains = caplog.messages
    assert "a.json: passed over 'author', which" in sections
    assert trains.endswith("never enter, as in Flatland: [0]")


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_side_files_are_passed_over_and_named(tmp_path, pickled, kind, caplog):
    side_files = {
        "by_cell.pkl": pickle.dumps({(0, 0): (47.0, 7.0)}),
        "config.json": '{"seed": 1}',
        "foreign.pkl": pickle.dumps({"made": date(2020, 1, 1), "agents": 3}),
        "latin.json": '{"author": "Müller"}'.encode("cp1252"),
        "list.json": "[1, 2]",
        "log.json": '{"step": 1}\n{"step": 2}\n',
        "map.json": json.dumps({"grid": [LINE]}),
        "model.pkl": put_zip(tmp_path / "model.zip", {"model/data.pkl": pickle.dumps({})}).read_bytes(),
        "old.pkl": pickle.dumps([1, 2], 0),
        "stations.pkl": pickle.dumps(STATIONS),
        "table.pkl": pickle.dumps(np.eye(2)),
    }
    files = side_files | {"scenario.pkl": pickled.read_bytes()}
    for name, data in files.items():
        put(tmp_path / "set" / name, data)
    path = put_zip(tmp_path / "set.zip", files) if kind == "zip" else tmp_path / "set"
    assert [scenario.name for scenario in read_scenarios(path)] == ["scenario"]
    assert caplog.messages == [f"{path / name}: passed over, since it is no scenario" for name in side_files]


def test_a_scenario_that_cannot_be_read_is_no_side_file(tmp_path, pickled):
    foreign = pickle.dumps({"grid": [LINE], "agents": [date(2020, 1, 1)]})
    for data, message in [(pickled.read_bytes()[:30], "cut short"), (foreign, "refers to 'datetime.date'")]:
        with pytest.raises(InputError, match=rf"b\.pkl: .*{message}"):
            read_scenarios(put_zip(tmp_path / "set.zip", {"a.json": TEXT, "b.pkl": data}))
    for text in (TEXT[:30], TEXT + "}"):
        with pytest.raises(InputError, match=r"b\.json: .*not JSON"):
            read_scenarios(put_zip(tmp_path / "set.zip", {"a.json": TEXT, "b.json": text}))


def test_the_three_sources_of_stations(drawing, pickled, tmp_path):
    assert read_map(drawing).stations == ((((0, 1), (1, 1)), {"west"}, ""), (((0, 6),), set(), ""))
    assert [station.platforms for station in read_map(pickled).stations] == [((0, 1),), ((0, 3), (1, 3)), ((0, 6),)]
    network = read_map(drawing, put(tmp_path / "stations.pkl", pickle.dumps(STATIONS)))
    assert network.stations == ((((0, 2), (1, 2)), {"a", "b"}, ""), (((0, 5),), set(), ""))
    assert network.level_free == {(0, 4)}


def test_bad_stations(drawing, pickled, tmp_path):
    astray = put(tmp_path / "stations.pkl", pickle.dumps({"train_stations": [[((0, 2), 0)], [((9, 2), 0)]]}))
    with pytest.raises(InputError, match=r"stations\.pkl: station 1 has a platform at \(9, 2\), where the map has no"):
        read_map(drawing, astray)
    with pytest.raises(InputError, match=r"saved\.pkl: not a list of stations"):
        read_map(drawing, pickled)
    with pytest.raises(InputError, match="no stations and no trains"):
        read_map(put(tmp_path / "bare.json", json.dumps({"grid": [LINE]})))


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_collections_are_read_in_natural_order_without_junk(tmp_path, pickled, kind):
    files = {
        "set/level_10/a.json": TEXT,
        "set/level_2/b10.PKL": pickled.read_bytes(),
        "set/level_2/B9.json": TEXT,
        "set/other.json": json.dumps(DRAWING | {"overpasses": [[0, 4]]}),
        "set/stations.pkl": pickle.dumps(STATIONS),
        "set/metadata.json": '{"levels": []}',
        **dict.fromkeys(["__MACOSX/set/a.json", "set/._a.pkl", "set/.git/a.json", "set/README.md"], "junk"),
    }
    for name, data in files.items():
        put(tmp_path / "folder" / name, data)
    (tmp_path / "folder" / "set" / "loop").symlink_to(tmp_path / "folder")
    scenarios = read_scenarios(put_zip(tmp_path / "set.ZIP", files) if kind == "zip" else tmp_path / "folder")
    assert [scenario.name for scenario in scenarios] == ["B9", "b10", "a", "other"]
    assert [scenario.network is scenarios[0].network for scenario in scenarios] == [True, True, True, False]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("stations.pkl", pickle.dumps(STATIONS), "a list of stations"),
        ("metadata.json", '{"levels": []}', "competition levels"),
        ("map.json", json.dumps({"grid": [LINE]}), "no trains"),
        ("a.mpk", b"\x81", r"\.mpk format"),
        ("a.txt", TEXT, r"expected a Flatland \.pkl"),
        ("a.pkl", b"", "empty"),
        ("a.pkl", TEXT, "not a pickle"),
        ("a.pkl", pickle.dumps([1, 2]), "holds a list of 2"),
        ("a.json", pickle.dumps(STATIONS), "not JSON"),
        ("a.json", '{\n"grid": [,', "line 2, column 10"),
        ("a.json", "[" * 100_000, "nests too deep"),
        ("a.json", json.dumps({"grid": [[1, 2], [3]]}), "row 1 of the grid is a list of 1"),
        ("a.json", json.dumps({"grid": [[1, 2.5]]}), r"cell \(0, 1\) of the grid is 2.5"),
        ("a.zip", TEXT, "not a zip"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_the_wrong_kind_of_file_is_named(tmp_path, name, data, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_scenarios(put(tmp_path / name, data))


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="holds no scenario"):
        read_scenarios(tmp_path)
    os.mkfifo(tmp_path / "pipe.pkl")
    for name, message in [("a.pkl", "No such file"), ("a.zip", "No such file"), ("pipe.pkl", "not a file")]:
        with pytest.raises(InputError, match=f"{name}: {message}"):
            read_scenarios(tmp_path / name)


def test_a_bad_file_in_a_collection_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match=r"set\.zip/old/b\.mpk: "):
        read_scenarios(put_zip(tmp_path / "set.zip", {"a.json": TEXT, "old/b.mpk": "x"}))
    with pytest.raises(InputError, match=r"b\\x1b\\n\.pkl': not a pickle"):
        read_scenarios(put_zip(tmp_path / "set.zip", {"a.json": TEXT, "b\x1b\n.pkl": "x"}))
    stored = put_zip(tmp_path / "set.zip", {"a.json": TEXT}, zipfile.ZIP_STORED)
    with pytest.raises(InputError, match="damaged"):
        read_scenarios(put(stored, stored.read_bytes().replace(b"0.6", b"0.8")))


def test_limits(tmp_path, pickled, monkeypatch):
    with pytest.raises(InputError, match="unpacks to 9437184 bytes"):
        read_scenarios(put_zip(tmp_path / "a.zip", {"a.pkl": bytes(9 * scenario_files.MIB)}))
    with pytest.raises(InputError, match="other than deflate"):
        read_scenarios(put_zip(tmp_path / "a.zip", {"a.json": TEXT}, zipfile.ZIP_BZIP2))
    with (tmp_path / "large.json").open("wb") as sparse:
        sparse.truncate(33 * scenario_files.MIB)
    with pytest.raises(InputError, match=r"the limit for \.json is 32 MiB"):
        read_scenarios(tmp_path / "large.json")
    monkeypatch.setattr(scenario_files, "MAX_FILES", 2)
    with pytest.raises(InputError, match="more than 2 scenario files"):
        read_scenarios(tmp_path)
    monkeypatch.setattr(pickles, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="more than 100 values"):
        read_scenarios(pickled)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_a_hostile_pickle_runs_nothing(tmp_path):
    marker = tmp_path / "marker"
    for call in [Call(os.mkdir, (str(marker),)), Call(eval, (f"__import__('os').mkdir({str(marker)!r})",))]:
        data = pickle.dumps({"grid": call})
        with pytest.raises(InputError, match=r"refers to '\w+\.(mkdir|eval)'"):
            read_scenarios(put(tmp_path / "a.pkl", data))
        assert not marker.exists()
        pickle.loads(data)
        marker.rmdir()  # fails unless the payload was live

    # Names that are allowed are not looked up either.
    through_flatland = pickles.Instance("flatland.envs.persistence.os.mkdir", (str(marker),))
    with pytest.raises(InputError, match="the grid is an object"):
        read_scenarios(put(tmp_path / "a.pkl", pickles.encode({"grid": through_flatland})))
    assert not marker.exists()


def test_a_pickle_cannot_change_a_class():
    pickles.decode(b"\x80\x04cfractions\nFraction\nN}\x8c\x04name\x8c\x01xs\x86b.")
    assert not hasattr(Fraction, "name")
    assert not hasattr(pickles.Instance, "name")


DOUBLING = b"K\x01" + b"q\x00h\x00\x86" * 45  # a tuple with 2**45 leaves


@pytest.mark.parametrize(
    "body",
    [
        DOUBLING,
        b"}" + DOUBLING + b"Ns",
        b"\x8f(" + DOUBLING + b"\x90",
        b"}N" + b"\x85" * 200_000 + b"Ns",
        b"N" + b"\x85" * 200_000,
        b"]q\x00h\x00a",
        b"Nr\xff\xff\xff\x7f",
        b"\x8e" + (2**50).to_bytes(8, "little"),
        b"\x96" + (2**50).to_bytes(8, "little"),
        pickle.dumps({"grid": [[4] * 2000] * 2000}, 3)[2:-1],
        pickle.dumps({"grid": Call(np.ndarray, ((2**20, 2**20),))}, 3)[2:-1],
        pickle.dumps({"grid": np.empty((2**40, 0))}, 3)[2:-1],
        pickle.dumps({"grid": np.array([[None]])}, 3)[2:-1],
        pickle.dumps({"grid": Call(Fraction, ("1e999999999",))}, 3)[2:-1],
    ],
    ids=lambda _: "",
)
def test_a_small_pickle_cannot_demand_much(tmp_path, body):
    with pytest.raises(InputError):
        read_scenarios(put(tmp_path / "a.pkl", b"\x80\x04" + body + b"."))


def is_refused(read, path):
    try:
        read(path)
    except InputError as error:
        assert path.name in str(error)
        assert str(error).isprintable()
        return True
    return False


@pytest.mark.parametrize("suffix", [".pkl", ".json", ".zip"])
def test_damaged_bytes_give_only_input_errors(tmp_path, pickled, suffix):
    content = pickles.decode(pickled.read_bytes())
    # Half of the pickles are a NumPy array and little else.
    small = {"grid": np.array(content["grid"]), "max_episode_steps": np.int64(40)}
    whole = {
        ".pkl": pickled.read_bytes(),
        ".json": json.dumps(DRAWING).encode(),
        ".zip": put_zip(tmp_path / "whole.zip", {"a/b.json": TEXT, "c.json": TEXT}).read_bytes(),
    }[suffix]
    rng = random.Random(0)
    path = tmp_path / f"damaged{suffix}"
    for _ in range(100):
        assert is_refused(read_scenarios, put(path, whole[: rng.randrange(len(whole))]))
    refused = 0
    for trial in range(600):
        data = bytearray(pickle.dumps(small, 4 + trial % 4 // 2) if suffix == ".pkl" and trial % 2 else whole)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), rng.choice(data)])
        refused += is_refused(read_scenarios, put(path, data))
    assert refused > 300


ODD = [None, True, -1, 3, 10**30, 0.5, 1e-300, float("nan"), float("inf"), "x\n", [], [[]], [1, 2], [None, None], {}]
ODD_IN_PICKLES = [*ODD, (), (1, 2), b"x", np.zeros((2, 2)), np.arange(2), np.array(1), np.float32(2), Fraction(1, 3)]


def variants(value):
    """For each part of a tree, a function that rebuilds the tree with something else in its place."""
    yield lambda other: other
    if isinstance(value, pickles.Instance):
        for rebuild in variants({"args": value.args, "state": value.state}):
            yield lambda other, rebuild=rebuild: rebuilt_instance(value, rebuild(other))
    elif isinstance(value, dict):
        for key, part in value.items():
            for rebuild in variants(part):
                yield lambda other, key=key, rebuild=rebuild: value | {key: rebuild(other)}
    elif isinstance(value, list | tuple):
        for at, part in enumerate(value[: 2 if len(value) > 30 else None]):
            for rebuild in variants(part):
                yield lambda other, at=at, rebuild=rebuild: type(value)([*value[:at], rebuild(other), *value[at + 1 :]])


def rebuilt_instance(instance, fields):
    return pickles.Instance(instance.name, **fields) if isinstance(fields, dict) and fields else fields


def test_a_wrong_value_anywhere_gives_only_input_errors(tmp_path, drawing, pickled):
    rng = random.Random(0)
    saved = pickles.decode(pickled.read_bytes())
    for name, content, dump, odd, readers in [
        ("a.json", DRAWING | {"malfunctions": MALFUNCTIONS}, json.dumps, ODD, [read_scenarios, read_map]),
        ("a.pkl", saved | {"agents": saved["agents"][:1]}, pickles.encode, ODD_IN_PICKLES, [read_scenarios, read_map]),
        ("stations.pkl", STATIONS, pickles.encode, ODD_IN_PICKLES, [lambda path: read_map(drawing, path)]),
    ]:
        assert not any(is_refused(read, put(tmp_path / name, dump(content))) for read in readers)
        refused = [
            is_refused(read, put(tmp_path / name, dump(rebuild(other))))
            for rebuild in variants(content)
            for other in rng.sample(odd, 3)
            for read in readers
        ]
        assert sum(refused) > len(refused) / 3
