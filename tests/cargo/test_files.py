"""A user's tables: what they mean, and that the way they are saved changes nothing."""

import csv
import io
import math
import pickle
import re
import unicodedata
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from cargo_checker import check_plan
from cargo_tables import TABLES, content, read, save, saved_plan
from cargo_worlds import play
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.files.graphs import save_graph
from wayside_envs.cargo.files.reading import read_scenarios
from wayside_envs.cargo.scenario import NONE, RAIL, SHIP, TRUCK
from wayside_envs.errors import InputError

ROOT = Path(__file__).parents[2]


def departures(scenario, service=0):
    return np.flatnonzero(scenario.network.capacity[service]).tolist()


def test_the_tables_mean_what_they_say(tmp_path):
    scenario = read(tmp_path / "north")
    network = scenario.network
    assert (scenario.name, scenario.start) == ("north", datetime(2027, 3, 15))
    assert network.names == ("Rotterdam", "Köln", "Basel")
    assert network.terminals[["storage", "handling", "transfer_cost", "transfer_steps"]].tolist() == [
        (2500, math.inf, 12.5, 4),
        (300, 200, 9, 3),
        (math.inf, math.inf, 0, 0),
    ]
    assert [service[:6] for service in network.services.tolist()] == [
        (0, 1, RAIL, 6, 9.5, 2.4),
        (1, 2, TRUCK, 7, 80, 45),
        (2, 1, TRUCK, 7, 80, 45),
        (0, 2, SHIP, 70, 21, 30),
    ]
    assert departures(scenario)[:3] == [18, 2 * 24 + 18, 7 * 24 + 18]
    assert departures(scenario, 1) == list(range(network.steps))
    assert departures(scenario, 3) == [24 + 10]
    assert network.capacity[[0, 1, 3], [18, 0, 34]].tolist() == [60, math.inf, 1200]
    assert scenario.shipments[["origin", "destination", "alternative", "release", "deadline", "size"]].tolist() == [
        (0, 2, NONE, 8, 3 * 24 + 18, 21.5),
        (0, 2, NONE, 24 + 7, 5 * 24, 1100),
        (2, 1, NONE, 2 * 24 + 14, network.steps, 8),
    ]
    assert scenario.shipment_names == ("A-1", "A-2", "A-3")


def respelt(cell=str, header=str, separator=",", quoting=csv.QUOTE_MINIMAL):
    def change(text):
        first, *rows = csv.reader(io.StringIO(text))
        written = io.StringIO()
        writer = csv.writer(written, delimiter=separator, quoting=quoting)
        writer.writerows([map(header, first), *(map(cell, row) for row in rows)])
        return written.getvalue()

    return change


def numbers(thousands, mark):
    def change(cell):
        is_number = re.fullmatch(r"[\d.]+", cell)
        return f"{float(cell):,}".translate({ord(","): thousands, ord("."): mark}) if is_number else cell

    return change


def dates(day, clock=" %H:%M"):
    def change(cell):
        is_date = cell.startswith("2027-")
        return datetime.fromisoformat(cell).strftime(day + clock * (":" in cell)) if is_date else cell

    return change


def serial(cell):
    is_date = cell.startswith("2027-")
    return f"{(datetime.fromisoformat(cell) - datetime(1899, 12, 30)) / timedelta(1):.10g}" if is_date else cell


SAVED_AS = {
    "semicolons and decimal commas": respelt(numbers(".", ","), separator=";"),
    "tabs and no-break spaces": respelt(numbers("\xa0", ","), separator="\t"),
    "Swiss thousands": respelt(numbers("'", "."), separator=";"),
    "thousands commas": respelt(numbers(",", ".")),
    "all quoted": respelt(quoting=csv.QUOTE_ALL),
    "capitals and spaces in the header": respelt(header=lambda name: f" {name.upper().replace('_', ' ')} "),
    "spaces round the cells": lambda text: text.replace(",", " , "),
    "a mark of byte order": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "separate accents": lambda text: unicodedata.normalize("NFD", text),
    "a title": lambda text: "sep=,\nNetwork, week 11\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n , ,\n"),
    "an empty last column": lambda text: text.replace("\n", ",\n"),
    "an index and notes": lambda text: ",# customer,Notes," + text.rstrip().replace("\n", "\n7,ACME,call first,"),
    "day first": respelt(dates("%d/%m/%Y")),
    "month first": respelt(dates("%m/%d/%y", " %I:%M:%S %p")),
    "dotted dates": respelt(dates("%d.%m.%Y")),
    "month names": respelt(dates("%d-%b-%y")),
    "long dates": respelt(dates("%A, %B %d, %Y")),
    "Excel's plain CSV": lambda text: text.encode("cp1252"),
    "serial dates": respelt(serial),
    "totals": lambda text: text + "Grand total" + "," * text.partition("\n")[0].count(",") + "\n",
    "ISO with a T": respelt(dates("%Y-%m-%d", "T%H:%M:%S")),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_the_way_of_saving_changes_nothing(tmp_path, way):
    saved = {kind: SAVED_AS[way](text) for kind, text in TABLES.items()}
    assert saved != TABLES
    assert content(read(tmp_path / "saved", **saved)) == content(read(tmp_path / "clean"))


def test_terminals_are_found_however_they_are_typed(tmp_path):
    typed = TABLES["shipments"].replace("Köln", "KO\u0308LN").replace("Basel", " basel\xa0")
    assert content(read(tmp_path / "typed", shipments=typed)) == content(read(tmp_path / "clean"))


def test_a_folder_a_zip_and_a_table_give_the_same(tmp_path):
    folder, clean = tmp_path / "all/north", content(read(tmp_path / "clean"))
    folder.mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "any.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for kind, text in TABLES.items():
            name = f"Shipments plan - {kind.title()}.CSV" if kind != "shipments" else "Shipments.csv"
            (folder / name).write_bytes(text.encode())
            archive.writestr(f"north\\{name}", text)
            archive.writestr(f"__MACOSX/north/._{name}", b"\0\5")
        for name in ("north/old/services.csv", ".backup/services.csv"):
            (tmp_path / "all" / name).parent.mkdir()
            (tmp_path / "all" / name).write_text("")
            archive.writestr(name, "")
    for path in (folder, folder.parent, tmp_path / "any.ZIP", folder / "Shipments plan - Services.CSV"):
        assert [(one.name, content(one)) for one in read_scenarios(path)] == [("north", clean)]


def test_each_table_of_shipments_is_a_scenario(tmp_path):
    folder = save(tmp_path / "north", **{"shipments week 2": "from,to,tonnes,release\nKöln,Basel,5,2027-03-15\n"})
    found = {one.name: one.agent_count for one in read_scenarios(folder)}
    assert found == {"north": 3, "north-shipments week 2": 1}
    assert [one.agent_count for one in read_scenarios(folder / "shipments week 2.csv")] == [1]


@pytest.mark.parametrize(
    ("columns", "cells", "first_steps", "duration"),
    [
        ("hours,departures", "5,06:00 6:00 pm", [6, 18, 30, 42], 5),
        ("hours,departures", "5,Sat-Mon 06:00; Thursday 12:00", [24 + 12, 72 + 6, 96 + 6, 120 + 6], 5),
        ("hours,days,departures", '5:30,"Tue, Wed",07:00', [7, 144 + 7, 168 + 7, 312 + 7], 6),
        ("hours,departures", "5,4; 30 55", [4, 30, 55], 5),
        ("hours,departures", "5,2027-03-10 08:00; 2027-03-18 08:00", [24 + 8], 5),
        ("hours,departures,period", "5,2027-03-10 08:00,120", [80, 200, 320], 5),
        ("hours,period", "5,weekly", [0, 168, 336], 5),
        ("departure,arrival", "Mon-Fri 22:00,06:00", [22, 46, 70, 142], 8),
        ("departure,arrival", "Sat 22:00,Tue 06:00", [94, 262], 56),
        ("departure,arrival", "18.3.2027 22:00,20.3.2027 06:00", [46], 32),
        ("ETD,ETA", "06:00,10:00+1", [6, 30, 54, 78], 28),
        ("ETD,ETA", "Thu 22:00,06:00 (+2)", [46, 214], 32),
        ("hours,days,ETD", "5,Tue,06:00+1", [6, 174, 342], 5),
        ("hours,departures", "2,Wed 06:40", [6, 174, 342], 3),
    ],
)
def test_timetables(tmp_path, columns, cells, first_steps, duration):
    """The start is a Wednesday."""
    scenario = read(
        tmp_path,
        services=f"from,to,mode,cost,{columns}\nKöln,Basel,train,1,{cells}\n",
        shipments="from,to,size\nKöln,Basel,1\n",
        settings="setting,value\nstart,2027-03-17\nhorizon hours,350\n",
    )
    assert departures(scenario)[:4] == first_steps
    assert scenario.network.services["duration"].tolist() == [duration]


def test_a_row_for_each_departure_makes_one_service(tmp_path):
    rows = "".join(f"Köln,Basel,rail,5,1,40,{hour}\n" for hour in (30, 6, 6.5))
    services = "from,to,mode,hours,cost,capacity,departure\n" + rows.replace(",5,", ",4.5,")
    scenario = read(tmp_path, services=services, shipments="from,to,size\nKöln,Basel,1\n")
    assert scenario.network.capacity[:, [6, 30]].tolist() == [[80, 40]]


def test_a_departure_that_its_period_repeats_runs_once(tmp_path):
    services = "from,to,mode,hours,cost,capacity,departures,period\nKöln,Basel,rail,5,1,40,30 6,24\n"
    scenario = read(tmp_path, services=services, shipments="from,to,size\nKöln,Basel,1\n")
    assert scenario.network.capacity[0, [6, 30, 54]].tolist() == [40, 40, 40]


def test_a_disruption_within_a_step_stops_the_departure_within_it(tmp_path):
    scenario = read(
        tmp_path,
        services="from,to,mode,hours,cost,departures\nKöln,Basel,rail,5,1,06:30\n",
        shipments="from,to,size\nKöln,Basel,1\n",
        disruptions="terminal,start,end\nKöln,6:10,6:50\n",
    )
    assert play(scenario, "greedy")[0].legs["departure"].tolist() == [24 + 6]


def test_a_distance_stands_in_for_what_is_missing(tmp_path):
    services = "from,to,mode,distance (km),cost\nKöln,Basel,rail,450,\nBasel,Köln,rail,450,€ 20.50\n"
    scenario = read(tmp_path, services=services, shipments="from,to,size\nKöln,Basel,1\n")
    found = scenario.network.services[["duration", "cost", "carbon"]].tolist()
    assert np.allclose(found, [(2 + 450 / 45, 450 * 0.036, 450 * 0.0113), (12, 20.5, 450 * 0.0113)])


def test_a_long_voyage_fits_in_the_episode(tmp_path):
    services = "from,to,mode,hours,cost\nRotterdam,Basel,sea,900,1\n"
    scenario = read(tmp_path, services=services, shipments="from,to,size\nRotterdam,Basel,1\n")
    assert play(scenario, "greedy")[1]["delivered"] == 1


def test_settings_decide_what_is_ambiguous(tmp_path):
    scenario = read(
        tmp_path,
        services="from;to;mode;hours;cost\nKöln;Basel;rail;4;1.250\n",
        shipments="from;to;size;release;due\nKöln;Basel;1,250;01/02/2027;03/02/2027\n",
        settings="Setting;Value\nDecimal mark;,\nDate order;day-first\nStep hours;0,5\nCost weight;1\nLate penalty;7\n",
    )
    assert (scenario.start, scenario.network.services["cost"][0]) == (datetime(2027, 2, 1), 1250)
    assert scenario.shipments[["size", "deadline"]].tolist() == [(1.25, 3 * 48)]
    assert (scenario.weights, scenario.penalties.late) == ((0, 1, 0), 7)


def test_time_zones_count_real_hours(tmp_path):
    shipments = "from,to,size,release,deadline\nKöln,Basel,1,2027-03-27T06:00+01:00,2027-03-28T06:00+02:00\n"
    scenario = read(tmp_path, services="from,to,mode,km\nKöln,Basel,road,500\n", shipments=shipments)
    assert scenario.shipments[["release", "deadline"]].tolist() == [(6, 29)]


def test_other_seeds_add_weather_to_the_listed_disruptions(tmp_path):
    listed = "terminal,start,end,severity,modes\nköln,2027-03-14 06:00,2027-03-15,40%,rail/barge\n"
    source = pickle.loads(pickle.dumps(CARGO.sources(save(tmp_path, disruptions=listed), CARGO.options())[0]))
    (own,) = source.draw(0).disruptions.tolist()
    assert own == (1, 0, 1 << RAIL | 1 << SHIP, 0, 24, NONE, 0, 0.4, 0)
    drawn = source.draw(3)
    assert own in drawn.disruptions.tolist() and len(drawn.disruptions) > 1
    assert content(drawn) == content(source.draw(3)) != content(source.draw(4))
    plan, metrics = play(drawn, "greedy")
    assert check_plan(drawn, plan)["objective"] == pytest.approx(metrics["objective"])


def test_a_graph_is_the_same_as_its_tables(tmp_path):
    graph = nx.MultiDiGraph()
    graph.add_node("Rotterdam", lat=51.92, lon=4.48, storage=2500, transfer_hours=4, transfer_cost=12.5, risk=0.5)
    graph.add_node("Köln", lat=50.94, lon=6.96, storage=300, handling=200, transfer_hours=2.5, transfer_cost=9)
    graph.add_node("Basel", lat=47.56, lon=7.59, storage=math.inf, handling=None, risk=np.nan)
    graph.add_edge("Rotterdam", "Basel", mode="ship", hours=70, cost=21, capacity=np.int64(1200), departures=[34])
    graph.add_edge("Köln", "Basel", mode="truck", hours=6.5, cost=80.125, both_ways=True)
    orders = [{"from": "Rotterdam", "to": "Basel", "size": 21.5, "deadline": datetime(2027, 3, 19, 18)}]
    scenario = save_graph(tmp_path / "graph", graph, orders, settings={"start": "2027-03-15"})
    tables = {
        "services": "from,to,mode,hours,cost,capacity,departures,both_ways\n"
        "Rotterdam,Basel,ship,70,21,1200,34,\nKöln,Basel,truck,6.5,80.125,,,yes\n",
        "shipments": "from,to,size,deadline\nRotterdam,Basel,21.5,114\n",
        "settings": "setting,value\nstart,2027-03-15\n",
    }
    assert content(scenario) == content(read(tmp_path / "tables", **tables))
    with pytest.raises(InputError, match=r"terminals\.csv: exists already"):
        save_graph(tmp_path / "graph", graph, orders, settings={"start": "2027-03-15"})


def test_a_graph_is_never_saved_in_a_folder_named_after_a_uri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = nx.Graph([(1, 2, {"mode": "rail", "hours": 2, "cost": 1})])
    with pytest.raises(InputError, match="is a storage URI"):
        save_graph("s3://bucket/network", graph, [{"from": 1, "to": 2, "size": 1}])
    assert not [*tmp_path.iterdir()]


def test_a_graph_keeps_its_names_and_tells_its_faults(tmp_path):
    graph = nx.Graph([("=1+1", (0, -1), {"mode": "air", "distance": 900})])
    graph.nodes["=1+1"]["pos"] = (-3.5, 2)
    orders = [{"origin": (0, -1), "destination": "=1+1", "size": 2}]
    scenario = save_graph(tmp_path / "good", graph, orders)
    assert scenario.network.names == ("=1+1", "(0, -1)")
    assert scenario.network.terminals["x"][0] == -3.5
    assert "'=1+1,-3.5" in (tmp_path / "good/terminals.csv").read_text(encoding="utf-8")
    graph.edges["=1+1", (0, -1)]["capacity"] = -4
    with pytest.raises(InputError, match=re.escape("graph: edge ('=1+1', (0, -1)): capacity: -4 is negative")):
        save_graph(tmp_path / "bad", graph, orders)
    assert not (tmp_path / "bad").exists()


def test_records_may_have_the_gaps_and_types_of_a_data_frame(tmp_path):
    graph = nx.Graph([(1, end, {"mode": "rail", "hours": timedelta(minutes=150), "cost": 1}) for end in (2, 3)])
    orders = [
        {"from": 1, "to": 3, "size": 1, "alternative": at, "deadline": np.datetime64("NaT")} for at in (2.0, np.nan)
    ]
    scenario = save_graph(tmp_path, graph, orders)
    steps = scenario.network.steps
    assert scenario.shipments[["alternative", "deadline"]].tolist() == [(1, steps), (NONE, steps)]
    assert set(scenario.network.services["duration"]) == {3}
    with pytest.raises(InputError, match=r"shipments\[0\]: expected a dict"):
        save_graph(tmp_path, graph, [(1, 3, 1)])


def test_numpy_numbers_as_nodes_are_named_plainly(tmp_path):
    graph = nx.Graph([(np.int64(1), np.int64(2), {"mode": "rail", "hours": "soon", "cost": 1})])
    with pytest.raises(InputError, match=r"edge \(1, 2\): hours"):
        save_graph(tmp_path, graph, [{"from": 1, "to": 2, "size": 1}])


def test_the_plan_lists_every_leg_and_keeps_names_as_text(tmp_path):
    shipments = TABLES["shipments"].replace("A-1", '"=HYPERLINK(""x"");@a"') + "@lost,Rotterdam,Basel,900,2027-03-17,\n"
    folder = save(tmp_path / "shipments", shipments=shipments, settings="setting,value\ntime_weight,1\n")
    _, rows = saved_plan(folder, folder)
    columns = "shipment", "status", "leg", "from", "to", "departure", "arrival", "waited", "cost", "hours_late"
    first = "'=HYPERLINK(\"x\");'@a"
    assert [[row[column] for column in columns] for row in rows] == [
        [first, "on time", "1", "Rotterdam", "Köln", "2027-03-15 18:00", "2027-03-16 00:00", "10", "397.75", "0"],
        [first, "on time", "2", "Köln", "Basel", "2027-03-16 03:00", "2027-03-16 10:00", "0", "1720", "0"],
        ["A-2", "on time", "1", "Rotterdam", "Basel", "2027-03-16 10:00", "2027-03-19 08:00", "3", "23100", "0"],
        ["A-3", "on time", "1", "Basel", "Köln", "2027-03-17 14:00", "2027-03-17 21:00", "0", "640", "0"],
        ["'@lost", "undelivered", "", "", "", "", "", "", "", "0"],
    ]
    assert len(read_scenarios(folder)) == 1


def test_the_plan_of_the_example_adds_up_to_its_metrics(tmp_path):
    metrics, rows = saved_plan(ROOT / "examples/cargo/rhine", tmp_path)
    for name in ("cost", "carbon"):
        assert sum(float(row[name]) for row in rows) == pytest.approx(metrics[name], abs=0.005 * len(rows))
    tonnes = {row["shipment"]: (float(row["tonnes"]), row["status"]) for row in rows}.values()
    on_time = sum(size for size, status in tonnes if status == "on time") / sum(size for size, _ in tonnes)
    assert len(tonnes) == 30 and on_time == pytest.approx(metrics["on_time"])
    assert metrics["gap"] == pytest.approx(metrics["objective"] / metrics["bound"] - 1)


def test_the_snippet_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (snippet,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cargo-files.md").read_text("utf-8"), re.DOTALL)
    exec(snippet, {})
    assert play(read_scenarios(Path("my-network"))[0], "greedy")[1]["on_time"] == 1
