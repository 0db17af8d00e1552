"""A networkx graph as the tables of a network. Any object with a graph's methods will do."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import TABLES
from wayside_envs.cargo.files.reading import read_scenarios, scenario_from
from wayside_envs.cargo.files.tables import Row, Table, read_header, read_row, write_table
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.paths import user_path

Record = Mapping[str, Any]


def save_graph(
    folder: str | Path,
    graph: Any,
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
    tables = {kind: Table(kind, "graph", [_row(kind, *pair) for pair in pairs]) for kind, pairs in records.items()}
    scenario_from(folder.name, tables)
    paths = {kind: folder / f"{kind}.csv" for kind in tables}
    for path in paths.values():
        if path.exists() and not overwrite:
            raise fault(path, "exists already; pass overwrite=True to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for kind, table in tables.items():
        used = {name for row in table.rows for name in row.cells}
        header = [name for name, column in TABLES[kind].items() if column.required or name in used]
        write_table(paths[kind], header, ([row.cells.get(name) for name in header] for row in table.rows))
    return read_scenarios(paths["shipments"])[0]


def _label(node: Any) -> str:
    """A graph made from arrays or a data frame has NumPy scalars as nodes."""
    return repr(node.item() if isinstance(node, np.generic) else node)


def _terminal(node: Any, data: Record) -> Record:
    position = dict(zip("xy", data.get("pos", ()), strict=False))
    return {key: value for key, value in data.items() if key != "pos"} | position | {"name": node}


def _row(kind: str, place: str, record: Record) -> Row:
    if not isinstance(record, Mapping):
        raise fault("graph", f'{place}: expected a dict by column, as from frame.to_dict("records")')
    columns = read_header(kind, Row("graph", place, {}), [str(key) for key in record])
    return read_row("graph", place, zip(columns, map(_text, columns, record.values()), strict=True))


def _text(column: str | None, value: Any) -> str:
    if column in ("days", "departures", "modes") and isinstance(value, Iterable) and not isinstance(value, str):
        return "; ".join(map(str, value))
    if isinstance(value, timedelta):
        value /= timedelta(hours=1)
    if isinstance(value, str):
        return value
    # In a column with gaps, pandas turns the node 2 into 2.0.
    return "" if str(value) in ("None", "nan", "NaT", "<NA>") else str(value).removesuffix(".0")
