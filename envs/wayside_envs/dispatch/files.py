"""Problems in the format of DISPLIB: reading a file, a folder or a zip, and writing one."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from wayside_envs.archives import fault, reading
from wayside_envs.dialect import explain
from wayside_envs.dispatch.problem import LONGEST_SPAN, MOST_OPERATIONS, OPERATION, TERM, UNBOUNDED, USE, Problem, Train
from wayside_envs.errors import InputError
from wayside_envs.scenario_files import MIB, Formats, parse_json

logger = logging.getLogger(__name__)

FORMATS = Formats({".json": 256 * MIB}, expected="a DISPLIB problem as .json, or a folder or zip of them")
STRICT = ConfigDict(extra="forbid", strict=True)

Whole = Annotated[int, Field(ge=0, lt=LONGEST_SPAN)]


@with_config(STRICT)
class Use(TypedDict):
    resource: str
    release_time: NotRequired[Whole]


@with_config(STRICT)
class Operation(TypedDict):
    start_lb: NotRequired[Whole]
    start_ub: NotRequired[Annotated[int, Field(ge=0)]]
    min_duration: NotRequired[Whole]
    resources: NotRequired[list[Use]]
    successors: list[Whole]


@with_config(STRICT)
class Term(TypedDict):
    type: Literal["op_delay"]
    train: Whole
    operation: Whole
    threshold: NotRequired[Whole]
    coeff: NotRequired[Whole]
    increment: NotRequired[Whole]


@with_config(STRICT)
class Document(TypedDict):
    trains: Annotated[list[Annotated[list[Operation], Field(min_length=1)]], Field(min_length=1)]
    objective: list[Term]


_DOCUMENT = TypeAdapter(Document)


def read_problems(path: Path, only: Sequence[str] = ("*",), leave_out: Sequence[str] = ()) -> list[Problem]:
    """Those whose names fit the patterns. In a folder or zip, other JSON, such as a solution, is passed over."""
    collection, problems, has_left_out = FORMATS.collected_sources(path), [], False
    for source in collection or [FORMATS.file_source(path)]:
        if _fits(source.path.stem, leave_out) or not _fits(source.path.stem, only):
            has_left_out = True
            continue
        with reading(source.path):
            content = parse_json(source.data)
            if is_problem(content):
                problems.append(problem_from(source.path.stem, checked(content), is_saved=True))
            elif collection:
                logger.warning("%s", fault(source.path, "passed over, since it is no DISPLIB problem"))
            else:
                raise InputError("not a DISPLIB problem, which is an object with `trains` and `objective`")
    if not problems:
        raise fault(
            path, "holds no DISPLIB problem (.json)" + " whose name `only` and `leave_out` allow" * has_left_out
        )
    return problems


def is_problem(content: object) -> bool:
    return isinstance(content, dict) and ("trains" in content or "objective" in content)


def checked(content: object) -> Document:
    try:
        document = _DOCUMENT.validate_python(content)
    except ValidationError as failure:
        raise InputError(_explain(failure.errors()[0])) from None
    trains = document["trains"]
    if (count := sum(map(len, trains))) > MOST_OPERATIONS:
        raise InputError(f"has {count:,} operations, and the limit is {MOST_OPERATIONS:,}")
    for index, operations in enumerate(trains):
        _check_train(index, operations)
    for number, term in enumerate(document["objective"]):
        train, operation = term["train"], term["operation"]
        if train >= len(trains) or operation >= len(trains[train]):
            raise InputError(f"objective component {number}: there is no train {train} with an operation {operation}")
    return document


def problem_from(name: str, document: Document, seed: int = 0, is_saved: bool = False) -> Problem:
    terms: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for term in document["objective"]:
        values = term.get("threshold", 0), term.get("coeff", 0), term.get("increment", 0)
        terms.setdefault((term["train"], term["operation"]), []).append(values)
    resources: dict[str, int] = {}
    trains = tuple(_train(index, own, terms, resources) for index, own in enumerate(document["trains"]))
    span = max(int(train.operations["earliest"].max()) for train in trains)
    span += sum(int(train.operations["duration"].sum() + train.uses["release"].sum()) for train in trains)
    if span >= LONGEST_SPAN:
        raise InputError(
            f"the last start_lb and all durations and release times add up to {span:,}, and the limit is "
            f"{LONGEST_SPAN - 1:,}; count seconds from the problem's own start"
        )
    return Problem(name, trains, tuple(resources), seed, is_saved)


def document_of(problem: Problem) -> dict[str, Any]:
    trains: list[list[dict[str, Any]]] = []
    objective: list[dict[str, Any]] = []
    for index, train in enumerate(problem.trains):
        trains.append([])
        parts = zip(train.operations.tolist(), *map(train.by_operation, ("successors", "uses", "terms")), strict=True)
        for number, ((earliest, latest, duration, *_), successors, uses, terms) in enumerate(parts):
            held = [{"resource": problem.resources[resource], "release_time": time} for resource, time in uses.tolist()]
            bounds = {"start_lb": earliest} | ({"start_ub": latest} if latest < UNBOUNDED else {})
            trains[-1].append(bounds | {"min_duration": duration, "resources": held, "successors": successors.tolist()})
            place = {"type": "op_delay", "train": index, "operation": number}
            objective += [place | dict(zip(TERM.names or (), term, strict=True)) for term in terms.tolist()]
    return {"trains": trains, "objective": objective}


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _train(
    index: int,
    operations: list[Operation],
    terms: dict[tuple[int, int], list[tuple[int, int, int]]],
    resources: dict[str, int],
) -> Train:
    rows, successors, own_terms = [], [], []
    uses: list[tuple[int, int]] = []
    for number, operation in enumerate(operations):
        releases: dict[int, int] = {}
        for use in operation.get("resources", ()):
            resource = resources.setdefault(use["resource"], len(resources))
            releases[resource] = max(releases.get(resource, 0), use.get("release_time", 0))
        costs, onward = terms.get((index, number), []), operation["successors"]
        bounds = operation.get("start_lb", 0), min(operation.get("start_ub", UNBOUNDED), UNBOUNDED)
        rows.append((*bounds, operation.get("min_duration", 0), len(onward), len(releases), len(costs)))
        successors += onward
        uses += releases.items()
        own_terms += costs
    return Train(
        np.array(rows, OPERATION), np.array(successors, np.int64), np.array(uses, USE), np.array(own_terms, TERM)
    )


def _check_train(index: int, operations: list[Operation]) -> None:
    reached, last = {0}, len(operations) - 1
    for number, operation in enumerate(operations):
        successors, cause = operation["successors"], ""
        if number not in reached:
            cause = "is no operation's successor, and only the first may be an entry"
        elif not successors and number < last:
            cause = "has no successors, and only the last may be an exit"
        elif successors and max(successors) > last:
            cause = f"has the successor {max(successors)}, and the train's last operation is {last}"
        elif successors and min(successors) <= number:
            cause = f"has the successor {min(successors)}, which does not come after it"
        elif operation.get("start_ub", UNBOUNDED) < operation.get("start_lb", 0):
            cause = f"its start_ub, {operation['start_ub']}, is before its start_lb, {operation['start_lb']}"
        if cause:
            raise InputError(f"train {index}, operation {number}: {cause}")
        reached.update(successors)


def _explain(error: Any) -> str:
    key, *rest = error["loc"]
    names = {"trains": ("train", "operation"), "objective": ("objective component",)}.get(key, ())
    place = ", ".join(f"{name} {number}" for name, number in zip(names, rest, strict=False))
    cause = explain(error | {"loc": rest[len(names) :] if place else [key]})
    return f"{place}: {cause}" if place else cause
