"""A small cargo network as a user's tables."""

import csv

from wayside.evaluate import evaluate
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.files.reading import read_scenarios

TABLES = {
    "terminals": """\
name,latitude,longitude,storage,handling,transfer_hours,transfer_cost,risk
Rotterdam,51.92,4.48,2500,,4,12.5,0.5
Köln,50.94,6.96,300,200,2.5,9,
Basel,47.56,7.59,unlimited,,,,
""",
    "services": """\
name,from,to,mode,hours,cost,carbon,capacity,departures,both_ways
Shuttle,Rotterdam,Köln,rail,6,9.5,2.4,60,Mon Wed 18:00,
,Köln,Basel,truck,6.5,80,45,,,yes
Lorelei,Rotterdam,Basel,barge,70,21,30,1200,2027-03-16 10:00,no
""",
    "shipments": """\
name,from,to,tonnes,release,deadline
A-1,Rotterdam,Basel,21.5,2027-03-15 08:00,2027-03-18 18:30
A-2,Rotterdam,Basel,1100,2027-03-16 06:15,2027-03-19
A-3,Basel,Köln,8,2027-03-17 14:00,
""",
}


def save(folder, **tables):
    """With these tables added, or in place of the usual ones. None leaves one out."""
    folder.mkdir(exist_ok=True)
    for kind, text in (TABLES | tables).items():
        if text is not None:
            (folder / f"{kind}.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def read(folder, **tables):
    (scenario,) = read_scenarios(save(folder, **tables))
    return scenario


def saved_plan(folder, out):
    """The metrics of `greedy`, and the rows of its plan."""
    options = CARGO.options()
    (row,) = evaluate(CARGO, options, CARGO.baselines["greedy"], CARGO.sources(folder, options), [0], out)
    with (out / f"{folder.name}.plan.csv").open(encoding="utf-8-sig", newline="") as stream:
        return row, list(csv.DictReader(stream))


def content(scenario):
    """All but its name, in a form that compares."""
    network = scenario.network
    arrays = network.terminals, network.services, network.capacity, scenario.shipments, scenario.disruptions
    names = network.names, network.service_names, scenario.shipment_names
    return *(array.tolist() for array in arrays), names, scenario.start, scenario.weights, scenario.penalties
