"""Small dispatching problems, and plain Python that judges and solves them without the simulator."""

from itertools import combinations, pairwise
from math import inf

import numpy as np

from wayside_envs.dispatch.domain import DISPATCH
from wayside_envs.dispatch.files import checked, problem_from
from wayside_envs.dispatch.simulator import Options
from wayside_envs.dispatch.solutions import solution_of


def step(resources="", duration=0, release=0, **bounds):
    uses = [{"resource": name, "release_time": release} for name in resources.split()]
    return {"min_duration": duration, "resources": uses, **bounds}


def train(*stages):
    """A stage is one operation, or a list of alternatives. The exit is added."""
    stages = [own if isinstance(own, list) else [own] for own in (*stages, step())]
    ends = np.cumsum([len(own) for own in stages]).tolist()
    onward = [[*range(*pair)] for pair in pairwise(ends)] + [[]]
    return [own | {"successors": successors} for stage, successors in zip(stages, onward, strict=True) for own in stage]


def cost(index, operations, threshold=0, **terms):
    return {"type": "op_delay", "train": index, "operation": len(operations) - 1, "threshold": threshold, **terms}


def document(*trains, coeffs=None):
    """Each train pays for every second until its exit."""
    coeffs = coeffs or [1] * len(trains)
    return {"trains": [*trains], "objective": [cost(i, own, coeff=coeffs[i]) for i, own in enumerate(trains)]}


def problem(content, seed=0):
    return problem_from("test", checked(content), seed)


def random_document(seed, most_trains=5):
    """With every feature of the format. Some have no solution."""
    rng = np.random.default_rng(seed)

    def operation(place):
        names = {f"{place}{rng.choice(['a', 'b'])}", *(f"{rng.integers(6)}a" for _ in range(rng.integers(5) // 4))}
        uses = [{"resource": name, "release_time": int(rng.choice([0, 0, 1, 40]))} for name in sorted(names)]
        return {
            "min_duration": int(rng.choice([0, 0, 1, 90, 200])),
            "resources": uses,
            "start_lb": int(rng.choice([0, 0, 0, 150])),
        }

    trains, objective = [], []
    for index in range(rng.integers(2, most_trains + 1)):
        first, last = sorted(rng.choice(6, 2, replace=False).tolist())
        places = [*range(first, last + 1)][:: rng.choice([1, -1])][:most_trains]
        entry = (operation(places.pop(0)) if rng.random() < 0.4 else step()) | {"start_lb": 0, "start_ub": 0}
        own = train(entry, *([operation(place) for _ in range(rng.integers(1, 3))] for place in places))
        if rng.random() < 0.15:
            own[-1]["start_ub"] = 900
        if rng.random() < 0.05:
            own[-1]["resources"] = operation(places[-1])["resources"]
        trains.append(own)
        objective.append(cost(index, own, int(rng.integers(300)), coeff=int(rng.integers(1, 4))))
        objective.append(cost(index, own[: rng.integers(2, len(own))], int(rng.integers(300)), increment=50))
    return {"trains": trains, "objective": objective}


def play(scenario, policy, seed=0, **options):
    """The simulator after the episode, and its metrics."""
    simulator = DISPATCH.referee(scenario, Options(**options))
    act, rows = DISPATCH.baselines.get(policy, policy)(simulator, seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(act(rows))
    return simulator, rows.episodes[0].metrics


def events_of(simulator):
    return solution_of(simulator.scenes[0].plan)["events"]


def objective(content, events):
    """Asserts the rules of the format, by comparing each two stays on a resource."""
    assert all(one["time"] <= other["time"] for one, other in pairwise(events))
    routes, stays = [[] for _ in content["trains"]], {}
    for position, event in enumerate(events):
        routes[event["train"]].append((event["operation"], position, event["time"]))
    for index, (operations, route) in enumerate(zip(content["trains"], routes, strict=True)):
        assert (route[0][0], route[-1][0]) == (0, len(operations) - 1)
        for (number, entered, start), (onward, left, end) in pairwise([*route, (None, inf, inf)]):
            own = operations[number]
            assert onward is None or onward in own["successors"]
            assert own.get("start_lb", 0) <= start <= min(own.get("start_ub", inf), end - own.get("min_duration", 0))
            for use in own.get("resources", []):
                stay = entered, start, left, end + use.get("release_time", 0), index
                stays.setdefault(use["resource"], []).append(stay)
    for name, own in stays.items():
        for (_, _, left, free, one), (entered, start, _, _, other) in combinations(sorted(own), 2):
            assert one == other or (left < entered and free <= start), f"{one} and {other} clash on {name}"
    return _cost(content, {(event["train"], event["operation"]): event["time"] for event in events})


def _cost(content, starts):
    lateness = [
        (starts.get((own["train"], own["operation"]), -inf) - own.get("threshold", 0), own)
        for own in content["objective"]
    ]
    return sum(own.get("coeff", 0) * late + own.get("increment", 0) for late, own in lateness if late >= 0)


def optimum(content):
    """By trying every order of events, each as early as it can be. Infinite if there is no solution."""
    trains, best = content["trains"], inf

    def held(index, number):
        return {use["resource"]: use.get("release_time", 0) for use in trains[index][number].get("resources", [])}

    def explore(now, at, starts, freed):
        nonlocal best
        if _cost(content, starts) >= best:
            return
        if all(at.get(index) == len(own) - 1 for index, own in enumerate(trains)):
            best = _cost(content, starts)
        for index, own in enumerate(trains):
            here = own[at[index]] if index in at else {"successors": [0]}
            ready = starts[index, at[index]] + here["min_duration"] if index in at else 0
            taken = {name for other in at if other != index for name in held(other, at[other])}
            for number in here["successors"]:
                wanted = held(index, number)
                waits = [time for name, other, time in freed if name in wanted and other != index]
                time = max(now, ready, own[number].get("start_lb", 0), *waits)
                if not taken & {*wanted} and time <= own[number].get("start_ub", inf):
                    left = held(index, at[index]).items() if index in at else ()
                    released = [(name, index, time + release) for name, release in left]
                    explore(time, at | {index: number}, starts | {(index, number): time}, freed + released)

    explore(0, {}, {}, [])
    return best
