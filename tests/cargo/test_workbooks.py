"""A planner's own export in, and a workbook out."""

import csv
import io
import logging
from datetime import date, datetime, time

import networkx as nx
import openpyxl
import pytest

from cargo_tables import TABLES, content, read, save, saved_plan
from cargo_worlds import built_in
from wayside_envs.cargo.files.graphs import save_graph, to_graph
from wayside_envs.cargo.files.reading import read_scenarios
from wayside_envs.cargo.scenario import SHIP
from wayside_envs.errors import InputError


def typed(cell):
    """As a spreadsheet stores what is typed into it."""
    for kind in (float, date.fromisoformat, datetime.fromisoformat, time.fromisoformat):
        try:
            return kind(cell)
        except ValueError:
            continue
    return cell or None


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for row in [["Week 11"], [], *csv.reader(io.StringIO(text))]:
            sheet.append([*map(typed, row)])
    book.save(path)
    return path


def cells(path, title):
    header, *rows = openpyxl.load_workbook(path)[title].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_workbook_is_the_same_as_its_tables(tmp_path):
    clean, folder = content(read(tmp_path / "clean")), save(tmp_path / "mixed", services=None)
    workbook(folder / "Services.xlsx", Services=TABLES["services"])
    (tmp_path / "alone").mkdir()
    path = workbook(
        tmp_path / "alone/north.xlsx",
        Terminals=TABLES["terminals"],
        Timetable=TABLES["services"],
        Orders=TABLES["shipments"],
    )
    for named, name in (
        (path, "north"),
        (path.parent, "north"),
        (folder, "mixed"),
        (folder / "Services.xlsx", "mixed"),
    ):
        assert [(one.name, content(one)) for one in read_scenarios(named)] == [(name, clean)]


def test_a_fault_in_a_workbook_names_its_sheet(tmp_path):
    with pytest.raises(InputError, match=r"a\.xlsx/services: row 4: mode: 'rial'"):
        read_scenarios(
            workbook(tmp_path / "a.xlsx", **TABLES | {"services": TABLES["services"].replace("rail", "rial")})
        )
    with pytest.raises(InputError, match=r"b\.xlsx: has no sheet named shipments"):
        read_scenarios(workbook(tmp_path / "b.xlsx", terminals=TABLES["terminals"], services=TABLES["services"]))


def test_units_in_headers_convert(tmp_path):
    scenario = read(
        tmp_path,
        terminals="Terminal,Storage (lb),Transfer time (min),Transfer cost (€/kg)\nA,100000,90,0.012\nB,,,\n",
        services="POL,POD,Modality,Distance (miles),Transit time (days),Rate (EUR/t),"
        "CO2 (g/t),Capacity (kg),Cut-off (min)\n"
        "A,B,Inland waterway,100,1.5,9,2500,24000,120\nB,A,short-sea,100,,,,,\n",
        shipments="from,to,Gross weight in kg,Deadline (days),Priority\nA,B,21500,2,High\nA,B,500,,low\n",
    )
    network, km = scenario.network, 160.9344
    assert network.terminals[["storage", "transfer_steps", "transfer_cost"]][0].item() == (45.359237, 2, 12)
    services = network.services[["mode", "duration", "cost", "carbon", "cutoff"]].tolist()
    assert services == [(SHIP, 36, 9, 2.5, 2), pytest.approx((SHIP, 13, 0.026 * km, 0.0386 * km, 0))]
    assert network.capacity[0, 0] == 24
    assert scenario.shipments[["size", "priority"]].tolist() == [(21.5, 3), (0.5, 0.5)]
    assert scenario.shipments["deadline"][0] == 48


BARGE = {
    "terminals": "name,transfer_hours,transfer_cost\nA,2,36\nB,2,36\nC,2,36\nD,,\n",
    "services": "name,from,to,mode,hours,Cost per TEU,Capacity (TEU),departures\n"
    "Barge,A,B,barge,5,5,10,6\nBarge,B,C,barge,5,5,10,12\nTruck,A,C,truck,2,100,2,\nTrain,A,C,rail,4,500,30,7\n",
    "shipments": "Booking no,from,to,Weight (kg),TEU,Containers,Customer,Container,Status\n"
    "b1,A,C,120000,12,6,=Acme,ABCU1234560,firm\nb2,A,D,9000,1,,Bolt,,\nb3,A,C,400000,40,,Core,,\nTotal,,,529000,53,,,,\n",
    "settings": "setting,value\ncost_weight,1\n",
}


def test_orders_are_split_by_container_and_those_that_cannot_be_served_are_listed(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        metrics, rows = saved_plan(save(tmp_path / "barge", **BARGE), tmp_path)
    columns = "shipment", "part", "TEU", "status", "service", "cost", "Customer", "Weight (kg)", "order's Status"
    assert [[row[column] for column in columns] for row in rows] == [
        *(["b1", str(part), "2", "on time", "Barge", "20", "'=Acme", "120000", "firm"] for part in range(1, 6)),
        ["b1", "6", "2", "on time", "Truck", "200", "'=Acme", "120000", "firm"],
        ["b2", "", "1", "not served", "", "", "Bolt", "9000", ""],
        ["b3", "", "40", "not served", "", "", "Core", "400000", ""],
    ]
    assert "no services with room lead there" in rows[-2]["note"]
    assert rows[-1]["note"] == "'C' is unreachable from 'A': no path takes more than 30 TEU at once"
    assert (metrics["cost"], metrics["not_served"]) == (300, 2) and "'b3' is not served" in caplog.text


def test_an_order_that_may_not_be_split_travels_whole(tmp_path):
    shipments = "from,to,TEU,containers,split\nA,C,12,6,no\n"
    _, rows = saved_plan(save(tmp_path / "barge", **BARGE | {"shipments": shipments}), tmp_path)
    assert [(row["TEU"], row["service"]) for row in rows] == [("12", "Train")]


def test_a_file_in_which_nothing_can_be_served_is_refused(tmp_path):
    with pytest.raises(InputError, match="row 2: 'D' is unreachable from 'A'"):
        read(tmp_path, **BARGE | {"shipments": "from,to,TEU\nA,D,1\n"})


def test_the_workbook_has_the_plan_the_departures_and_their_loads(tmp_path):
    settings = BARGE["settings"] + "start,2027-03-15\n"
    _, rows = saved_plan(save(tmp_path / "barge", **BARGE | {"settings": settings}), tmp_path)
    path = tmp_path / "barge.plan.xlsx"
    plan, departures, loads = (cells(path, title) for title in ("Plan", "Departures", "Loads"))
    assert len(plan) == len(rows) and (plan[0]["departure"], plan[0]["Customer"]) == (datetime(2027, 3, 15, 6), "=Acme")
    assert {cell.data_type for row in openpyxl.load_workbook(path)["Plan"] for cell in row} == {"s", "n", "d"}
    columns = "service", "from", "TEU", "capacity", "percent_full", "shipments"
    assert [tuple(row[column] for column in columns) for row in departures] == [
        ("Truck", "A", 2, 2, 100, "b1"),
        ("Barge", "A", 10, 10, 100, "b1"),
        ("Train", "A", 0, 30, 0, None),
        ("Barge", "B", 10, 10, 100, "b1"),
    ]
    on_the_barge = [(row["from"], row["loading"], row["Container"]) for row in loads if row["part"] == 1]
    assert on_the_barge == [("A", "boards", "ABCU1234560"), ("B", "stays aboard", "ABCU1234560")]


def test_the_plan_keeps_the_unit_of_the_orders(tmp_path):
    _, (row,) = saved_plan(
        save(tmp_path / "kg", shipments="from,to,Weight (lb),ETD\nKöln,Basel,44000,2027-03-15\n"), tmp_path
    )
    assert (row["lb"], row["cost"]) == ("44000", str(round(44000 * 0.45359237e-3 * 80, 2)))


@pytest.mark.parametrize("name", ["corridor-500", "liner", "sailings"])
def test_a_network_goes_to_networkx_and_back(tmp_path, name):
    network, graph = built_in(name).network, to_graph(built_in(name))
    assert nx.is_strongly_connected(graph) and list(graph) == list(network.names)
    order = {"from": network.names[0], "to": network.names[1], "Weight (kg)": 900, "customer": "Acme"}
    back = save_graph(tmp_path, graph, [order], settings={"horizon_hours": network.steps})

    def services(network):
        terms = network.services[["origin", "destination", "mode", "duration", "cost", "carbon", "cutoff"]].tolist()
        return sorted(zip(terms, network.service_names, network.capacity.tolist(), strict=True))

    assert services(back.network) == services(network) and back.network.terminals.tolist() == network.terminals.tolist()
    assert (back.shipments["size"][0], back.orders[0].further) == (0.9, {"customer": "Acme"})
