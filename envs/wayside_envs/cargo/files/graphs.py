"""A networkx graph as the tables of a network, and a network as a graph."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import SIZES, TABLES
from wayside_envs.cargo.files.faults import Faults, gathered
from wayside_envs.cargo.files.headers import heading_of
from wayside_envs.cargo.files.reading import read_scenarios, scenario_from
from wayside_envs.cargo.files.tables import Row, make_table
from wayside_envs.cargo.files.units import Unit
from wayside_envs.cargo.scenario import MODES, NONE, Network, Scenario
from wayside_envs.paths import user_path
from wayside_envs.spreadsheet import MAX_CELL, tidy, write_csv

Record = Mapping[str, Any]


def save_graph(
    folder: str | Path,
    graph: nx.Graph,
    shipments: Iterable[Record],
    disruptions: Iterable[Record] = (),
    settings: Record | None = None,
    overwrite: bool = False,
) -> Scenario:
    """Check the network, write it to the folder, and return its scenario.

    Nodes are terminals and edges are services, both ways unless the graph is directed. Their attributes, and the keys
    of the other records, are the tables' columns. A node may also have a `pos`.
    """
    if re.match(r"[a-zA-Z][\w+.-]+:[/\\]", str(folder)):
        raise fault(folder, "is a storage URI; save the tables in a local folder, and copy that there")
    folder, ways = user_path(folder), {} if graph.is_directed() else {"both_ways": True}
    records: dict[str, list[tuple[str, Record]]] = {
        "terminals": [(f"node {_label(node)}", _terminal(node, data)) for node, data in graph.nodes(data=True)],
        "services": [
            (
                f"edge ({_label(origin)}, {_label(destination)})",
                {"origin": origin, "destination": destination, **ways, **data},
            )
            for origin, destination, data in graph.edges(data=True)
        ],
        "shipments": [(f"shipments[{index}]", one) for index, one in enumerate(shipments)],
        "disruptions": [(f"disruptions[{index}]", one) for index, one in enumerate(disruptions)],
        "settings": [(f"settings[{key!r}]", {"setting": key, "value": one}) for key, one in (settings or {}).items()],
    }
    with gathered() as faults:
        sheets, top = {kind: _sheet(kind, pairs, faults) for kind, pairs in records.items()}, Row("graph", "", {}, {})
        tables = {kind: make_table(kind, top._replace(place=kind), *sheet, faults) for kind, sheet in sheets.items()}
        scenario_from(folder.name, tables, faults)
    paths = {kind: folder / f"{kind}.csv" for kind in tables}
    for path in paths.values():
        if path.exists() and not overwrite:
            raise fault(path, "exists already; pass overwrite=True to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (header, lines) in sheets.items():
        write_csv(paths[kind], [header, *(cells for _, cells in lines)])
    return read_scenarios(paths["shipments"])[0]


def to_graph(scenario: Scenario) -> nx.MultiDiGraph:
    """The network as `save_graph` takes it, with times in hours from the start and no attribute for no limit."""
    network, graph = scenario.network, nx.MultiDiGraph(name=scenario.name)
    for name, terminal in zip(network.names, network.terminals, strict=True):
        own = {field: float(terminal[field]) for field in ("x", "y", "storage", "handling", "transfer_cost", "risk")}
        own["transfer_hours"] = int(terminal["transfer_steps"]) * network.step_hours
        graph.add_node(name, **{field: value for field, value in own.items() if value < math.inf})
    for number in np.flatnonzero(network.services["head"] == NONE):
        origin, destination, mode, duration, cost, carbon, cutoff, *_ = network.services[number].item()
        terms = {"name": network.service_names[number], "mode": MODES[mode], "cost": cost, "carbon": carbon}
        terms |= {"hours": duration * network.step_hours, "cutoff": cutoff * network.step_hours}
        for timetable in _timetables(network, network.capacity[number]):
            graph.add_edge(network.names[origin], network.names[destination], **terms, **timetable)
    return graph


def _timetables(network: Network, capacity: np.ndarray) -> Iterator[dict[str, Any]]:
    """One for each capacity that a service's departures have."""
    for tonnes in np.unique(capacity[capacity > 0]).tolist():
        runs, timetable = capacity == tonnes, {"capacity": tonnes} if tonnes < math.inf else {}
        if not runs.all():
            steps = np.flatnonzero(runs)
            periods = (int(gap) for gap in steps[1:] - steps[0] if steps[0] < gap <= len(runs) / 2)
            if period := next((gap for gap in periods if np.array_equal(runs[gap:], runs[:-gap])), None):
                steps, timetable["period"] = steps[steps < period], period * network.step_hours
            timetable["departures"] = (steps * network.step_hours).tolist()
        yield timetable


def _label(node: Any) -> str:
    """A graph made from arrays or a data frame has NumPy scalars as nodes."""
    return repr(node.item() if isinstance(node, np.generic) else node)


def _terminal(node: Any, data: Record) -> Record:
    position = dict(zip("xy", data.get("pos", ()), strict=False))
    return {key: value for key, value in data.items() if key != "pos"} | position | {"name": node}


def _sheet(
    kind: str, records: list[tuple[str, Record]], faults: Faults
) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """The header, and the place and cells of each row. A column goes by its own name unless it has a unit."""
    rows = []
    for place, record in records:
        if not isinstance(record, Mapping):
            raise fault("graph", f'{place}: expected a dict by column, as from frame.to_dict("records")')
        cells: dict[str, str] = {}
        for key, value in record.items():
            heading = heading_of(kind, tidy(str(key)))
            name = heading.column if heading.column and heading.unit == Unit() else heading.text
            if name in cells:
                faults.add(fault("graph", f"{place}: has the column {name!r:.60} twice"))
            cells[name] = tidy(_text(heading.column, value))
            if len(cells[name]) > MAX_CELL:
                faults.add(
                    fault("graph", f"{place}: {name:.60} has more than {MAX_CELL:,} characters, which is the limit")
                )
        rows.append((place, cells))
    used = dict.fromkeys(name for _, cells in rows for name in cells)
    known = [
        name
        for name, column in TABLES[kind].items()
        if name in used or (not rows and (column.required or name == SIZES[0]))
    ]
    header = [*dict.fromkeys([*known, *used])]
    return header, [(place, [cells.get(name, "") for name in header]) for place, cells in rows]


def _text(column: str | None, value: Any) -> str:
    if column in ("days", "departures", "modes") and isinstance(value, Iterable) and not isinstance(value, str):
        return "; ".join(map(str, value))
    if isinstance(value, timedelta):
        value /= timedelta(hours=1)
    if isinstance(value, str):
        return value
    # In a column with gaps, pandas turns the node 2 into 2.0.
    return "" if str(value) in ("None", "nan", "NaT", "<NA>") else str(value).removesuffix(".0")
