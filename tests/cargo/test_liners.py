"""Calls, cut-offs, delays, connections and fixed bookings, on cases worked by hand."""

import random
from dataclasses import replace

import pytest

from cargo_checker import check_plan
from cargo_tables import read, save, saved_plan
from cargo_worlds import built_in, play
from wayside_envs.cargo.bound import best_in_hindsight, lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import WAITS
from wayside_envs.dialect import Game
from wayside_envs.errors import InputError

LINE = {
    "terminals": "name,transfer_hours,transfer_cost\nA,2,36\nB,2,36\nC,2,36\nD,2,36\n",
    "services": "name,from,to,mode,hours,cost,capacity,departures,cutoff\n"
    "Barge,A,B,barge,5,5,30,6,\nBarge,B,C,barge,5,5,30,12,\nBarge,C,D,barge,5,5,30,18,\n"
    ",A,C,truck,2,100,,,\n,B,C,truck,1,60,,,\n,B,D,truck,2,90,,,\n,C,D,truck,1,50,,,\n",
    "shipments": "name,from,to,size\nb1,A,D,20\n",
    "settings": "setting,value\ncost_weight,1\nhorizon_hours,60\n",
}


def journeys(scenario, policy="greedy"):
    """The cost, and each shipment's legs in words, of a plan that the plain checker passes."""
    plan, metrics = play(scenario, policy)
    assert check_plan(scenario, plan)["objective"] == pytest.approx(metrics["objective"])
    names, services, words = scenario.network.names, scenario.network.services, [""] * scenario.agent_count
    for shipment, service, departure, arrival, _ in plan.legs.tolist():
        origin, destination, *_ = services[service].item()
        words[shipment] += f" {names[origin]}{departure}-{names[destination]}{arrival}"
    return metrics["cost"], [text.strip() for text in words]


def line(folder, **tables):
    return read(folder, **LINE | {name.replace("_", " "): text for name, text in tables.items()})


def test_staying_aboard_is_no_transfer(tmp_path):
    scenario = line(tmp_path)
    assert journeys(scenario) == (20 * 15, ["A6-D23"])
    assert lower_bound(scenario) == pytest.approx(20 * 15) == best_in_hindsight(scenario).objective


def test_vehicles_of_different_names_are_changed(tmp_path):
    scenario = line(
        tmp_path, services=LINE["services"].replace("Barge,C,D,barge,5,5,30,18", "Other,C,D,barge,5,5,30,19")
    )
    assert journeys(scenario) == (20 * (15 + 36), ["A6-C17 C19-D24"])


def test_a_vehicle_does_not_go_on_before_it_has_arrived(tmp_path):
    """Both cases round to the same steps."""
    for leaves, services in ((11.75, 10), (11.25, 8)):
        timetable = LINE["services"].replace("A,B,barge,5,", "A,B,barge,5.5,").replace(",30,12,", f",30,{leaves},")
        assert len(line(tmp_path, services=timetable).network.services) == services


def test_freight_that_stays_aboard_takes_room_on_each_stretch(tmp_path):
    """Only one of them fits between B and C. The second gains less from it, as the bound knows."""
    scenario = line(tmp_path, shipments="from,to,size,release\nA,D,20,1\nB,C,20,0\nA,B,10,2\n")
    assert journeys(scenario) == (20 * (5 + 36 + 90) + 20 * 5 + 10 * 5, ["A6-B11 B13-D15", "B12-C17", "A6-B11"])
    best = 20 * 15 + 20 * 60 + 10 * 5
    assert best_in_hindsight(scenario).objective == pytest.approx(best) == journeys(scenario, "rolling")[0]
    assert lower_bound(scenario) == pytest.approx(best - 10 * (60 - 5))


def test_a_loop_is_ridden_across_its_start(tmp_path):
    services = (
        "name,from,to,mode,cost,ETD,ETA\nL,A,B,sea,1,06:00,10:00\nL,B,C,sea,1,12:00,20:00\nL,C,A,sea,1,22:00,04:00\n"
    )
    assert journeys(line(tmp_path, services=services, shipments="from,to,size\nC,B,1\n")) == (2, ["C22-B34"])


@pytest.mark.parametrize(("start", "expected"), [(8, "A6-B11 B13-D15"), (12, "A6-C17 C19-D20"), (18, "A6-D23")])
def test_freight_is_put_off_before_a_stretch_that_is_closed(tmp_path, start, expected):
    """A vehicle that has already come in leaves as planned."""
    scenario = line(tmp_path, disruptions=f"terminal,start,end,modes\nC,{start},40,ship\n")
    assert journeys(scenario)[1] == [expected]


@pytest.mark.parametrize(
    ("cutoff", "release", "boards"), [("", 6, True), ("2", 4, True), ("2", 5, False), ("04:00", 5, False)]
)
def test_a_cut_off_is_kept(tmp_path, cutoff, release, boards):
    services = f"from,to,mode,hours,cost,departures,Cut-off\nA,B,rail,4,1,06:00,{cutoff}\n"
    scenario = line(tmp_path, services=services, shipments=f"from,to,size,release\nA,B,1,{release}\n")
    (leg,) = play(scenario, "greedy")[0].legs
    assert leg["departure"] == (6 if boards else 30) and (boards or WAITS[leg["wait"]] == "cut-off")
    timed = replace(scenario, weights=scenario.weights._replace(time=1, cost=0))
    assert lower_bound(timed) == leg["arrival"] - release


@pytest.mark.parametrize(("delay", "expected", "cost"), [(1, "A0-B6 B8-C9", 38), (2, "A0-B7 B9-C12", 87)])
def test_a_delay_hits_a_leg_that_is_under_way_and_may_break_its_connection(tmp_path, delay, expected, cost):
    services = "from,to,mode,hours,cost,departures\nA,B,ship,5,1,0\nB,C,rail,1,1,8\nB,C,truck,3,50,\n"
    disruptions = f"terminal,start,end,delay\nB,3,20,{delay}\n"
    scenario = line(tmp_path, services=services, shipments="from,to,size\nA,C,1\n", disruptions=disruptions)
    assert journeys(scenario) == (cost, [expected]) and lower_bound(scenario) == pytest.approx(cost)


def test_a_lone_shipment_gets_its_best_connection_among_one_off_sailings(tmp_path):
    rng, names = random.Random(0), "ABCDEFGH"
    sailings = "".join(
        "{},{},ship,{},{},{},{}\n".format(*rng.sample(names, 2), *(rng.randint(1, most) for most in (20, 30, 150, 4)))
        for _ in range(200)
    )
    pairs = "".join("{},{},1,{},90\n".format(*rng.sample(names, 2), rng.randint(0, 60)) for _ in range(60))
    scenario = read(
        tmp_path,
        terminals="name,transfer_hours,transfer_cost\n" + "".join(f"{name},2,3\n" for name in names),
        services="from,to,mode,hours,cost,departures,cutoff\n" + sailings,
        shipments="from,to,size,release,deadline\n" + pairs,
    )
    assert play(scenario, "greedy")[1]["objective"] == pytest.approx(lower_bound(scenario))


FIXED = "shipment,service,from,to,departure\n"


def test_fixed_bookings_are_kept_and_the_rest_is_planned_from_now(tmp_path):
    """The first would rather have stayed aboard, and the second has missed the barge."""
    scenario = line(
        tmp_path,
        shipments="name,from,to,size\nb1,A,D,20\nb2,A,C,5\nb3,B,C,30\nb4,B,C,30\n",
        fixed_bookings=FIXED + "b1,Barge,A,B,6\nb4,barge,B,C,12\n",
        settings=LINE["settings"] + "now,8\n",
    )
    cost = 20 * (5 + 36 + 90) + 5 * 100 + 30 * 60 + 30 * 5
    assert journeys(scenario) == (cost, ["A6-B11 B13-D15", "A8-C10", "B8-C9", "B12-C17"])
    assert (
        lower_bound(scenario) == pytest.approx(cost) == check_plan(scenario, best_in_hindsight(scenario).plan)["cost"]
    )


def test_bookings_in_a_row_on_one_vehicle_are_one_leg(tmp_path):
    scenario = line(tmp_path, fixed_bookings=FIXED + "b1,Barge,B,C,12\nb1,Barge,A,B,6\n")
    assert journeys(scenario)[1] == ["A6-C17 C19-D20"]


def test_a_booking_that_a_listed_disruption_breaks_is_planned_again(tmp_path):
    closed = "terminal,start,end,modes\nC,8,40,ship\n"
    tables = {"fixed_bookings": FIXED + "b1,Barge,A,D,6\n", "settings": LINE["settings"] + "now,8\n"}
    scenario = line(tmp_path, disruptions=closed, **tables)
    assert journeys(scenario)[1] == ["A6-B11 B13-D15"]
    assert scenario.orders[0].note == "a disruption takes its place on 'Barge'"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("b9,Barge,A,B,6", "row 2: shipment: 'b9' is unknown"),
        ("b1,Barge,A,B,7", "row 2: departure: no Barge from 'A' to 'B' leaves then"),
        ("b1,,A,C,6", "row 2: 'Barge' and 'truck A - C' both leave then; name the service"),
        ("b1,Train,A,B,6", "row 2: there is no Train from 'A' to 'B'"),
        ("b1,Barge,B,C,12", "row 2: by its earlier bookings, if any, the shipment is then at 'A'"),
        ("b1,Barge,A,B,6\nb1,truck B - D,B,D,12", "row 3: departure: is 1 h before it is ready"),
        ("b1,Barge,A,B,6\nb2,Barge,A,C,6", "row 3: the bookings on this departure of 'Barge' add up to more than"),
    ],
)
def test_faults_in_fixed_bookings(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"fixed bookings.csv: {message}"):
        line(tmp_path, shipments="name,from,to,size\nb1,A,D,20\nb2,A,D,20\n", fixed_bookings=FIXED + rows + "\n")


def test_a_plan_serves_as_fixed_bookings(tmp_path):
    shipments = "name,from,to,size,containers,Customer\nb1,A,D,60,3,Acme\nb2,B,D,10,,Bolt\nb3,D,A,1,,\n"
    folder = save(tmp_path / "line", **LINE | {"shipments": shipments})
    metrics, _ = saved_plan(folder, tmp_path)
    (tmp_path / "line.plan.csv").rename(folder / "Fixed bookings.csv")
    assert play(CARGO.sources(folder, CARGO.options())[0].draw(0), "random")[1]["cost"] == metrics["cost"]


def test_a_client_sees_the_calls_and_books_a_through_service_as_one_edge(tmp_path):
    game = Game(CARGO, CARGO.options(), line(tmp_path))
    assert [(one["source"], one["calls"]) for one in game.observe()["services"] if "calls" in one] == [
        (0, [1]),
        (0, [1, 2]),
        (1, [2]),
    ]
    game.step(game.dialect.read({"cargo_id": 0, "path": [0, 3]}))
    assert game.metrics["cost"] == 20 * 15


def test_the_replies_of_a_large_episode_do_not_grow_with_it():
    game = Game(CARGO, CARGO.options(), built_in("liner"), CARGO.baselines["greedy"])
    listed = []
    while not game.done:
        seen = game.observe()
        assert {*map(str, seen["waiting_cargos"])} <= seen["origins"].keys()
        listed.append(len(seen["origins"]))
        game.step(game.advice())
    assert max(listed) < 100 and len(game.dialect.state()["completed_cargos"]) == 600
