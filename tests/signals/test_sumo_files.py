"""Reading SUMO configs: what becomes of them, and what is refused."""

import codecs
import gzip
import pickle
import shutil
from collections import Counter
from itertools import pairwise, permutations
from xml.etree import ElementTree

import numpy as np
import pytest

import sumo_street
from sumo_street import DEMAND, PLAN, program, write
from wayside_envs.errors import InputError
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.scenario import CAR, TRUCK
from wayside_envs.signals.simulator import Options
from wayside_envs.signals.sumo import files, process
from wayside_envs.signals.sumo.counts import Count, routes_for
from wayside_envs.signals.sumo.source import DRAIN, read_sources
from wayside_envs.signals.sumo.variation import varied

STAGE = ["intersection", "phase", "green", "yellow"]


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Read from a folder that is then deleted, and sent through a pickle as to another machine."""
    folder = tmp_path_factory.mktemp("street")
    write(folder, {"._street.sumocfg": b"\0\5macOS"})
    (source,) = read_sources(folder)
    shutil.rmtree(folder)
    return pickle.loads(pickle.dumps(source))


def routes_of(scenario):
    legs = scenario.vehicles[["first_leg", "end_leg"]].tolist()
    return [" ".join(scenario.wiring.edges[road] for road in scenario.routes[first:end]) for first, end in legs]


def test_lanes_movements_and_plans_are_those_of_the_net(street):
    scenario = street.draw(0)
    network, edges = scenario.network, scenario.wiring.edges
    assert (scenario.name, network.names, scenario.steps, len(network.lanes)) == ("street", ("A", "B"), 30, 7)
    ends = [
        tuple(edges[network.lanes["road"][lane]] for lane in m)
        for m in network.movements[["source", "target"]].tolist()
    ]
    described = dict(zip(ends, network.movements[["length", "wait_at", "green", "protected"]].tolist(), strict=True))
    assert described["in", "middle"] == (10, 0, 0b001, 0b001)
    assert described["toA", "fromA"] == (10, 0, 0b100, 0b100)
    assert described["toA", "middle"] == (8, 3, 0b111, 0b100)
    at_a = {(ends[minor], ends[major]) for minor, major in network.gives_way if ends[minor][0] == "toA"}
    assert at_a == {(("toA", "fromA"), ("in", "middle")), (("toA", "middle"), ("in", "middle"))}
    assert network.stages[STAGE].tolist()[:3] == [(0, 0, 20, 3), (0, 1, 2, 0), (0, 2, 12, 3)]
    # The cycle is 40 s, and the episode begins at 100 s.
    assert (network.plans["offset"] % 40).tolist() == [20, 27]


def test_flows_become_vehicles(street):
    scenario = street.draw(0)
    routes, kinds = np.array(routes_of(scenario)), scenario.types["kind"][scenario.vehicles["type"]]
    assert scenario.vehicles["departure"][routes == "in middle out"].tolist() == list(range(0, 300, 5))
    assert scenario.vehicles["departure"][routes == "toB out"].tolist() == list(range(0, 300, 30))
    assert kinds[routes == "toA fromA"].tolist() == [TRUCK] * 20
    assert (kinds == CAR).sum() == 70


def test_seeds_and_variety_change_the_episode_but_keep_routes_whole(street):
    saved = street.draw(0)
    assert np.array_equal(street.draw(5).vehicles, street.draw(5).vehicles)
    assert not np.array_equal(street.draw(5).vehicles["pace"], saved.vehicles["pace"])
    assert sorted(routes_of(street.draw(5))) == sorted(routes_of(saved))
    counts = set()
    for seed in range(20):
        scenario = varied(street.draw(seed), 2)
        vehicles = scenario.vehicles
        counts.add(len(vehicles))
        assert set(routes_of(scenario)) == set(routes_of(saved))
        assert vehicles["first_leg"].tolist() == [0, *vehicles["end_leg"][:-1]]
        assert np.all(np.diff([0, *vehicles["departure"], 300]) >= 0)
    assert min(counts) < len(saved.vehicles) < max(counts)


def test_a_config_as_people_save_it(tmp_path):
    """Also every other way to give demand, a program in an additional file, and no end."""
    types = """<routes><vTypeDistribution id="mix">
        <vType id="short" length="3" probability="1"/><vType id="long" length="7" probability="1"/>
    </vTypeDistribution></routes>"""
    demand = """<routes>
        <routeDistribution id="either">
            <route id="a" edges="toA fromA" probability="1"/><route id="b" edges="toB fromB" probability="1"/>
        </routeDistribution>
        <vehicle id="Straße" depart="0:01:41"><route edges="in middle"/></vehicle>
        <trip id="trip" depart="102" from="toA" to="out"/>
        <flow id="chance" route="either" type="mix" begin="110" end="200" probability="0.3"/>
        <flow id="poisson" from="middle" to="out" begin="110" end="200" period="exp(0.2)"/>
    </routes>"""
    later = '<routes><trip id="last" depart="250" from="in" to="out"/></routes>'
    plan = program("A", [(30, "rrG"), (4, "rry"), (9, "GGr"), (4, "yyr")], "mine", "actuated")
    contents = {
        "my maps/street.net.xml.GZ": gzip.compress(sumo_street.network().encode()),
        "demand/one.xml": codecs.BOM_UTF8 + demand.replace("\n", "\r\n").encode(),
        "demand/two.xml": later.encode("utf-16"),
        "more/types.xml": types,
        "more/all.xml": f'<additional><include href="types.xml"/>{plan}</additional>',
    }
    names = {"n": "my%20maps/street.net.xml.GZ", "route_files": "demand/one.xml, demand\\two.xml", "a": "more/all.xml"}
    config = write(tmp_path, contents, net_file=None, begin=None, b=100, end=None, **names)
    scenario = read_sources(config.rename(tmp_path / "Street.SUMOCFG"))[0].draw(0)
    routes = routes_of(scenario)
    assert [*routes[:2], routes[-1]] == ["in middle", "toA middle out", "in middle out"]
    assert set(routes[2:-1]) == {"toA fromA", "toB fromB", "middle out"}
    assert set(scenario.types["length"].tolist()) == {3, 5, 7}
    assert scenario.network.stages[STAGE].tolist()[:2] == [(0, 0, 30, 4), (0, 1, 9, 4)]
    assert scenario.steps == (150 + DRAIN) / 10


def test_links_have_the_timings_of_the_program(street):
    network = street.draw(0).network
    # The street's green ends 5 s before the side road's starts. The side road's ends 3 s before the street's.
    assert network.links[["yellow", "clearance", "min_green"]].tolist()[:3] == [(3, 3, 5), (3, 3, 5), (3, 5, 5)]
    assert {(a, b) for a, b, is_foe in network.rivals.tolist() if is_foe and a < 3} == {(0, 2), (2, 0)}


def test_nema_rings_are_read_as_compatible_pairs(tmp_path):
    phases = "".join(
        f'<phase duration="90" state="{state}" minDur="8" maxDur="30" vehext="2" yellow="4" red="1" name="{name}"/>'
        for name, state in ((2, "rrG"), (6, "rgr"), (4, "Grr"), (8, "rGr"))
    )
    settings = {"ring1": "0,2,0,4", "ring2": "0,6,0,8", "barrierPhases": "4,8", "barrier2Phases": "2,6"}
    rings = phases + "".join(f'<param key="{key}" value="{value}"/>' for key, value in settings.items())
    plan = f"<additional>{program('A', [], 'rings', 'NEMA', more=rings)}</additional>"
    network = read_sources(write(tmp_path, {"a.xml": plan}, a="a.xml"))[0].draw(0).network
    # The phases are 2 with 6, and 4 with 8.
    assert network.links["green"].tolist()[:3] == [2, 3, 1]
    assert network.links[["yellow", "clearance", "min_green"]].tolist()[0] == (4, 5, 8)
    assert network.stages[["shortest", "longest", "yellow"]].tolist()[:2] == [(8, 30, 5)] * 2


def test_a_trip_without_a_route_is_passed_over_where_the_config_says_so(tmp_path):
    demand = trips(EARLY, 'id="lost" depart="160" from="out" to="in"', LATE)
    with pytest.raises(InputError, match="lost"):
        read_sources(write(tmp_path, demand))
    routes = routes_of(read_sources(write(tmp_path, demand, ignore_route_errors="true"))[0].draw(0))
    assert routes.count("in middle out") == 2


def test_stops_and_lane_permissions_are_read(tmp_path):
    stops = '<stop lane="in_1" endPos="90" duration="20"/><stop lane="middle_1" endPos="50" until="200"/>'
    parked = '<stop lane="out_1" endPos="50" duration="9" parking="true"/>'
    bus = f'<vehicle id="bus" type="bus" depart="110"><route edges="in middle out"/>{stops}{parked}</vehicle>'
    demand = {"street.rou.xml": f'<routes><vType id="bus" vClass="bus"/>{bus}</routes>'}
    demand["street.net.xml"] = sumo_street.network().replace(' allow="pedestrian"', ' allow="bicycle"', 1)
    scenario = read_sources(write(tmp_path, demand))[0].draw(0)
    first, end = scenario.vehicles[["first_stop", "end_stop"]][0]
    assert scenario.stops[first:end].tolist() == [(0, 90, 20, 0), (1, 50, 0, 90)]
    assert scenario.types["is_transit"].all()
    assert np.count_nonzero(scenario.network.lanes["barred"] & scenario.types["access"][0]) == 1


def test_a_network_with_its_routes_beside_it_and_options_for_begin_and_end(tmp_path):
    write(tmp_path, {"street.trips.xml": DEMAND, "notes.csv": "a,b"}).unlink()
    scenario = SIGNALS.sources(tmp_path, Options(begin=200, end=300))[0].draw(0)
    assert (scenario.name, scenario.steps, scenario.begin) == ("street", 10, 200)
    assert routes_of(scenario).count("in middle out") == 20


TURNS = [("in", "middle", 30), ("toA", "middle", 10), ("toA", "fromA", 7), ("middle", "out", 36), ("toB", "fromB", 5)]
TABLE = "".join(f"{source};{target};{count};7:00;7:05\r\n" for source, target, count in TURNS)
RELATIONS = "".join(f'<edgeRelation from="{a}" to="{b}" count="{count}"/>' for a, b, count in TURNS)


@pytest.mark.parametrize(
    "counts",
    [
        {"Counts.CSV": f"\ufeffCounts of May\r\n\r\nFrom;To;Count;Begin;End\r\n{TABLE};;;;\r\n"},
        {"turns.xml": f'<data><interval begin="25200" end="25500">{RELATIONS}</interval></data>'},
    ],
)
def test_turning_counts_become_routes_that_add_up_to_them(tmp_path, counts):
    write(tmp_path, counts)
    (tmp_path / "street.rou.xml").unlink()
    scenario = read_sources(tmp_path / "street.net.xml")[0].draw(0)
    turns = Counter(turn for route in routes_of(scenario) for turn in pairwise(route.split()))
    assert turns == {(source, target): count for source, target, count in TURNS}
    assert (len(scenario.vehicles), scenario.start_hour, scenario.steps) == (52, 7, 30)
    assert scenario.counts[scenario.wiring.edges.index("toA")] == 17


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("from,to,count\nin,out,5", r"c.csv, row 2: the network has no turn from 'in' to 'out'"),
        ("from;to;count\n\nin;middle;1.200", r"c.csv, row 3: count: expected a number"),
        ("from,to,count,begin\nin,middle,5,noon", r"c.csv, row 2: begin: expected seconds"),
        ("from,to,count\nin,middle,2000000", r"c.csv: the counts add up to more than"),
        ("a,b\n1,2", r"c.csv: none of the first 20 rows has the columns from, to, count"),
        ("from,to,vehicles\nin,middle,5", r"c.csv: row 1: there is no column 'count'"),
        ("from,to,count\n", r"street.net.xml: has beside it no routes"),
    ],
)
def test_bad_counts_are_named(tmp_path, table, message):
    write(tmp_path, {"c.csv": table})
    (tmp_path / "street.rou.xml").unlink()
    with pytest.raises(InputError, match=message):
        read_sources(tmp_path / "street.net.xml")


def test_any_counts_are_met_exactly():
    rng, edges = np.random.default_rng(0), [*"abcdefg"]
    for _ in range(50):
        turns = {(a, b): int(rng.integers(6)) for a, b in permutations(edges, 2) if rng.random() < 0.25}
        net = ElementTree.fromstring(
            "<net>" + "".join(f'<connection from="{a}" to="{b}"/>' for a, b in turns) + "</net>"
        )
        routes = routes_for([Count("", *turn, count, 0, 60) for turn, count in turns.items()], net).iter("route")
        found = Counter(turn for route in routes for turn in pairwise(route.get("edges").split()))
        assert found == +Counter(turns)


def test_a_missing_system_library_is_named_with_its_package(tmp_path, monkeypatch):
    cause = "libGL.so.1: cannot open shared object file: No such file or directory"
    config = write(tmp_path, {"broken/libsumo.py": f"raise ImportError({cause!r})"})
    monkeypatch.syspath_prepend(tmp_path / "broken")
    with pytest.raises(InputError, match=r"needs the system library libGL.so.1; .* apt-get install libgl1$"):
        read_sources(config)


def test_a_config_writes_nothing(tmp_path):
    mine = tmp_path / "results.xml"
    outputs = f"""<additional>
        <inductionLoop id="loop" lane="in_1" pos="9" period="9" file="{mine}"/>
        <edgeData id="edges" file="{mine}"/>
        <timedEvent type="SaveTLSStates" source="A" dest="{mine}"/>
        <vType id="DEFAULT_VEHTYPE">
            <param key="has.ssm.device" value="true"/><param key="device.ssm.file" value="{mine}"/>
        </vType>
        {program("B", PLAN, "mine", "actuated", more=f'<param key="file" value="{mine}"/>')}
    </additional>"""
    options = dict.fromkeys(["tripinfo", "fcd_output", "log", "C", "device.rerouting.output", "save_state.files"], mine)
    contents = {"results.xml": "mine", "outputs.xml": outputs}
    config = write(tmp_path, contents, additional_files="outputs.xml", output_prefix=f"{tmp_path}/", **options)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert len(read_sources(config)[0].draw(0).vehicles) == 90
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_only_options_that_shape_the_traffic_reach_sumo(tmp_path):
    options = {"num_clients": 2, "gui_settings_file": "none.xml", "mesosim": "true", "version": "true", "scale": 2}
    assert len(read_sources(write(tmp_path, **options))[0].draw(0).vehicles) == 180


def trips(*attributes):
    return {"street.rou.xml": f"<routes>{''.join(f'<trip {one}/>' for one in attributes)}</routes>"}


def turning(amount):
    return {"street.rou.xml": DEMAND.replace('number="10"', amount)}


def test_trips_that_never_enter_have_whole_routes(tmp_path):
    jam = trips(*(f'id="{n}" depart="100" from="in" to="out" departLane="1" departSpeed="0"' for n in range(200)))
    assert routes_of(read_sources(write(tmp_path, jam, end=160))[0].draw(0)) == ["in middle out"] * 200


INCLUDE_BOMB = {f"{n}.xml": "<a>" + f'<include href="{n + 1}.xml"/>' * 20 * (n < 7) + "</a>" for n in range(8)}
LATE, EARLY = 'id="late" depart="200" from="in" to="out"', 'id="early" depart="150" from="in" to="out"'
NO_CHOICE = "".join(program(signal, [(9, "GGG")], "on") for signal in "AB")


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ({}, {"net_file": None}, r"street.sumocfg: names no net-file"),
        ({}, {"route_files": "gone.xml"}, r"street.sumocfg: route-files: there is no file .*gone.xml"),
        ({}, {"net_file": "street.rou.xml"}, r"street.rou.xml: is the wrong kind of file for net-file"),
        ({}, {"load_state": "state.xml"}, r"street.sumocfg: load-state: .*not supported"),
        ({"street.rou.xml": DEMAND[:150]}, {}, r"street.rou.xml, line 4: not XML, cut short"),
        ({"street.net.xml": ""}, {}, r"street.net.xml: the file is empty"),
        ({"r.gz": gzip.compress(DEMAND.encode())[:99]}, {"route_files": "r.gz"}, r"r.gz: not gzip, or cut short"),
        ({"a.xml": '<a><include href="a.xml"/></a>'}, {"a": "a.xml"}, r"a.xml: <include>: files include each other"),
        (INCLUDE_BOMB, {"a": "0.xml"}, r"\d.xml: takes the config past 1,000 files"),
        ({"r.gz": gzip.compress(b"<a/>" * 2**16) * 160}, {"route_files": "r.gz"}, r"r.gz: .* past 10,000,000 tags"),
        ({"street.rou.xml": "<a>" * 5000 + "</a>" * 5000}, {}, r"street.rou.xml: its elements are nested"),
        ({}, {"additional_file": "plans.xml"}, r"street.sumocfg: <additional-file>: SUMO has no such option"),
        ({}, {"scale": "1e6"}, r"street.sumocfg: scale: is 1,000,000, and the limit is 100"),
        (turning('number="1000000000"'), {}, r"street.rou.xml: flow 'turning': number: .* limit is 1,000,000"),
        (turning('period="0.001"'), {}, r"street.rou.xml: 'turning': more than 20,000 vehicles wait"),
        ({}, {"begin": "soon"}, r"street.sumocfg: .*soon"),
        ({}, {"end": 10**7}, r"street.sumocfg: .*more than 48 hours"),
        ({}, {"begin": 500, "end": 600}, r"street.sumocfg: no vehicle departs"),
        (trips(LATE.replace('"out"', '"nowhere"')), {}, r"street.rou.xml: .*'nowhere'.*'late'"),
        (trips(LATE, EARLY), {}, r"street.rou.xml: 'early' departs before the one above it"),
        ({"a.xml": f"<additional>{NO_CHOICE}</additional>"}, {"a": "a.xml"}, r"street.sumocfg: .*no traffic light"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, contents, options, message):
    with pytest.raises(InputError, match=message) as error:
        read_sources(write(tmp_path, contents, **options))
    assert "\n" not in str(error.value)


def test_other_files_limits_and_a_missing_extra(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"holds no \.sumocfg"):
        read_sources(tmp_path)
    config = write(tmp_path, {"routes.sumocfg": DEMAND})
    with pytest.raises(InputError, match=r"street.rou.xml: expected a \.sumocfg"):
        read_sources(tmp_path / "street.rou.xml")
    with pytest.raises(InputError, match="is not a SUMO config"):
        read_sources(tmp_path / "routes.sumocfg")
    monkeypatch.setattr(process, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="extra `sumo`"):
        read_sources(config)
    monkeypatch.setattr(files, "MAX_MIB", 0)
    with pytest.raises(InputError, match="which is the limit"):
        read_sources(config)
