"""Reading SUMO configs: what becomes of them, and what is refused."""

import codecs
import gzip
import pickle
import shutil

import numpy as np
import pytest

import sumo_street
from sumo_street import DEMAND, PLAN, program, write
from wayside_envs.errors import InputError
from wayside_envs.signals.scenario import CAR, TRUCK
from wayside_envs.signals.sumo import files, process
from wayside_envs.signals.sumo.source import DRAIN, read_sources
from wayside_envs.signals.sumo.variation import varied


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
    assert network.stages.tolist()[:3] == [(0, 0, 20, 3), (0, 1, 2, 0), (0, 2, 12, 3)]
    # The cycle is 40 s, and the episode begins at 100 s.
    assert (network.intersections["offset"] % 40).tolist() == [20, 27]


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
    assert scenario.network.stages.tolist()[:2] == [(0, 0, 30, 4), (0, 1, 9, 4)]
    assert scenario.steps == (150 + DRAIN) / 10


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
    with pytest.raises(InputError, match=r"street.net.xml: expected a \.sumocfg"):
        read_sources(tmp_path / "street.net.xml")
    with pytest.raises(InputError, match="is not a SUMO config"):
        read_sources(tmp_path / "routes.sumocfg")
    monkeypatch.setattr(process, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="extra `sumo`"):
        read_sources(config)
    monkeypatch.setattr(files, "MAX_MIB", 0)
    with pytest.raises(InputError, match="which is the limit"):
        read_sources(config)
