"""A finished plan as DISPLIB's solution and as a table of times."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from wayside_envs.archives import fault, reading
from wayside_envs.dispatch.files import document_of
from wayside_envs.dispatch.plan import TICK_BITS, Plan
from wayside_envs.dispatch.problem import Problem
from wayside_envs.spreadsheet import write_csv

COLUMNS = "train", "operation", "resources", "start", "end", "earliest_start", "waited", "cost"


def operation_costs(plan: Plan) -> np.ndarray:
    """By operation, as Python's whole numbers, which cannot overflow."""
    operations, terms = plan.operations, plan.terms
    owners = np.arange(len(operations)).repeat(operations["end_term"] - operations["first_term"])
    lateness = (operations["time"][owners] >> TICK_BITS) - terms["threshold"]
    owed = lateness >= 0
    costs = np.zeros(len(operations), object)
    np.add.at(costs, owners[owed], terms["coeff"][owed].astype(object) * lateness[owed] + terms["increment"][owed])
    return costs


def solution_of(plan: Plan) -> dict[str, Any]:
    numbers = _started(plan)
    numbers = numbers[plan.operations["time"][numbers].argsort(kind="stable")]
    trains = plan.operations["train"][numbers]
    columns = plan.operations["time"][numbers] >> TICK_BITS, trains, numbers - plan.trains["origin"][trains] - 1
    events = [{"time": time, "train": train, "operation": own} for time, train, own in np.transpose(columns).tolist()]
    return {"objective_value": int(operation_costs(plan).sum()), "events": events}


def write_solution(problem: Problem, plan: Plan, stem: Path) -> None:
    """A problem that is in no file of the user's goes into the folder `problems`, under the same name."""
    path = stem.with_name(f"{stem.name}.json")
    if _holds_a_problem(path):
        raise fault(path, "is a problem, and its solution would replace it; name another folder")
    if not problem.is_saved:
        (folder := path.parent / "problems").mkdir(exist_ok=True)
        (folder / path.name).write_text(json.dumps(document_of(problem)))
    path.write_text(json.dumps(solution_of(plan)))
    write_csv(stem.with_name(f"{stem.name}.times.csv"), [COLUMNS, *_times(problem, plan)])


def _started(plan: Plan) -> np.ndarray:
    """The problem's own operations that are on a route, train by train."""
    return np.flatnonzero(plan.operations["time"] >= 0)


def _times(problem: Problem, plan: Plan) -> list[tuple[object, ...]]:
    numbers, costs, origins = _started(plan), operation_costs(plan), plan.trains["origin"].tolist()
    names = np.array(problem.resources, object)[plan.visits["resource"]]
    operations, seconds = plan.operations[numbers], plan.operations["time"] >> TICK_BITS
    before = operations["before"]
    ready = np.maximum(seconds[before] + plan.operations["duration"][before], operations["earliest"])
    fields = operations[["train", "next", "first_visit", "end_visit", "earliest"]].tolist()
    return [
        (
            *(train, number - origins[train] - 1, " ".join(names[first:end]), seconds[number]),
            *(seconds[onward] if onward >= 0 else "", earliest, seconds[number] - could, costs[number]),
        )
        for number, could, (train, onward, first, end, earliest) in zip(numbers, ready, fields, strict=True)
    ]


def _holds_a_problem(path: Path) -> bool:
    """A damaged one counts too."""
    if not path.is_file():
        return False
    with reading(path):
        data = path.read_bytes().replace(b"\0", b"")
    return b'"trains"' in data
