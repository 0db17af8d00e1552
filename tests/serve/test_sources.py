"""The requests of the three environments that Wayside stands in for, as their documents show them."""

import json

import pytest
import requests

from wayside.cli.main import main
from wayside_envs.cargo.generators.modes import TRANSFER_COST

FIRST = {"task_type": "task_1_time", "cargo_id": 0, "path": [0, 1, 2]}
SECOND = {"task_type": "task_1_time", "cargo_id": 1, "path": [0, 2, 3]}


def post(url, path, **body):
    return requests.post(f"{url}/{path}", json=body)


def test_freight_resets_steps_and_grades(serve):
    url = serve("cargo")
    start = post(url, "reset", task_type="task_1_time", seed=0).json()
    handle, seen = start["task_id"], start["state"]
    assert "path" in start["action_space"]["properties"]
    assert (seen["origins"]["0"], seen["destinations"]["0"], seen["current_positions"]["1"]) == (0, 2, 0)
    assert (seen["available_nodes"], len(seen["available_edges"]), seen["completed_cargos"]) == ([*range(6)], 30, [])

    result = post(url, "step", task_id=handle, action=FIRST).json()
    assert (result["done"], result["error"]) == (False, None)
    assert 0 < result["reward"] < 1
    assert result["state"]["waiting_cargos"] == seen["waiting_cargos"][1:]

    trajectories = [], [FIRST], [FIRST, SECOND], [FIRST, FIRST, SECOND]
    none, one, two, repeated = (post(url, "grader", task_id=handle, trajectory=each).json() for each in trajectories)
    assert 0 == none["score"] < one["score"] < two["score"] == repeated["score"]
    assert (two["refused"], repeated["refused"], one["complete"], two["complete"]) == (0, 1, False, True)
    assert set(two["components"]) == {"time_efficiency", "cost_efficiency", "carbon_efficiency"}
    assert requests.get(f"{url}/state", params={"task_id": handle}).json()["step_count"] == 1


def test_freight_takes_a_mode_for_each_edge(serve):
    url = serve("cargo")
    handle = post(url, "reset", task_type="task_3_multimodal", seed=0).json()["task_id"]
    action = {"task_type": "task_3_multimodal", "cargo_id": 1, "path": [0, 2, 4, 5], "modes": ["truck", "rail", "ship"]}
    result = post(url, "step", task_id=handle, action=action).json()
    assert (result["error"], result["reward"] > 0) == (None, True)


def test_freight_checks_a_path_against_its_cargo(serve):
    url = serve("cargo")
    handle = post(url, "reset", task_type="task_3_multimodal", seed=0).json()["task_id"]
    before = requests.get(f"{url}/state?task_id={handle}").json()
    for action, cause in [
        ({"path": [1, 2]}, "starts at 1"),
        ({"path": [0, 1]}, "ends at 1"),
        ({"path": [0, 10**30, 2]}, "no terminal"),
        ({"path": [0, 1, 2], "modes": ["ship"]}, "2 legs"),
        ({"path": [0, 2], "modes": ["ship"]}, "no ship"),
        ({"path": [0, 2], "task_type": "task_1_time"}, "task_type"),
        ({"path": [0, 2], "cargo_id": 9}, "not waiting"),
        ({"path": [0, 5, 4, 2], "offer": 1}, "not those of offer 1"),
        ({}, "path: is missing"),
    ]:
        reply = post(url, "step", task_id=handle, action={"cargo_id": 0} | action)
        assert (reply.status_code, reply.json()["reward"], reply.json()["done"]) == (422, 0, False)
        assert cause in reply.json()["error"]
    assert requests.get(f"{url}/state?task_id={handle}").json() == before


def test_freight_modes_set_the_cost_and_the_best_paths_earn_everything(serve):
    """The cheapest paths are found here, from the observation's services and the tasks' transfer cost."""
    url = serve("cargo")
    seen = post(url, "reset", task_type="task_2_cost", seed=5).json()["state"]

    def routes(path, modes, cost, end):
        if path[-1] == end:
            yield cost, path, modes
        elif len(modes) < 3:
            for each in seen["services"]:
                if each["source"] == path[-1] and each["target"] not in path:
                    price = cost + each["cost"] + TRANSFER_COST * bool(modes)
                    yield from routes([*path, each["target"]], [*modes, each["mode"]], price, end)

    rewards, cost = [], 0
    while cargo := seen["next_cargo"]:
        price, path, modes = min(routes([cargo["position"]], [], 0, cargo["destination"]))
        result = post(url, "step", action={"cargo_id": cargo["cargo_id"], "path": path, "modes": modes}).json()
        rewards, cost, seen = [*rewards, result["reward"]], cost + price * cargo["tonnes"], result["state"]
    assert result["done"]
    assert rewards == pytest.approx([1 / len(rewards)] * len(rewards), abs=1e-6)
    grade = post(url, "grader").json()
    assert (grade["score"], grade["metrics"]["cost"]) == pytest.approx((1, cost), rel=1e-3)


def test_a_model_routes_freight_as_a_policy_and_as_an_agent(endpoint, capsys, tmp_path):
    def direct_flight(request):
        words = request["messages"][-1]["content"].splitlines()[-1].replace(",", "").split()
        cargo, source, target = (int(words[index + 1]) for index, word in enumerate(words) if word in ("cargo", "node"))
        return json.dumps({"cargo_id": cargo, "path": [source, target], "modes": ["air"]})

    endpoint.answer = direct_flight
    assert main(["evaluate", "cargo/llm", "cargo/task_1_time", "--json", str(tmp_path / "rows.json")]) == 0
    [row] = json.loads((tmp_path / "rows.json").read_text())["episodes"]
    assert (row["delivered"], row["unusable_replies"]) == (1, 0)
    assert main(["agent", "cargo/task_1_time"]) == 0
    assert f"steps={row['replies']:.0f} score={row['score']:.2f} " in capsys.readouterr().out


def test_logiflow_needs_no_handle_and_its_state_hides_nothing(serve):
    url = serve("logiflow")
    assert requests.get(f"{url}/health").json() == {"status": "healthy"}
    assert None in post(url, "reset", task_id="easy", seed=0).json()["observation"]["observed_node_loads"]
    result = post(url, "step", action={"source_node": 2, "dest_node": 5, "shipment_volume": 18.5}).json()
    assert result["observation"]["in_transit_shipments"] == [
        {"source": 2, "dest": 5, "volume": 18.5, "remaining_steps": 2}
    ]
    assert result["reward"] == result["observation"]["last_reward"] > 0
    assert requests.get(f"{url}/state").json()["node_loads"][2] == 27 - 18.5 - 5
    reasoned = {"reasoning": "Beta has room.", "source_node": 2, "dest_node": 5, "shipment_volume": 21.5}
    assert post(url, "step", action=reasoned).json()["step_count"] == 2
    grade = post(url, "grader", task="easy", seed=0, trajectory=[reasoned]).json()
    assert (len(grade["components"]), grade["metrics"]["invalid_moves"]) == (7, 49)


def test_signals_take_a_list_of_intersection_actions(serve):
    url = serve("signals/easy", "signals/hard")
    assert len(post(url, "reset", task_id="hard", seed=7).json()["observation"]["intersections"]) == 4
    order = {"phase": "EW_GREEN", "green_duration": 30, "priority_override": False}
    for bad in ({"green_duration": 121}, {"phase": "GREEN"}, {"intersection_id": 4}, {"intersection_id": 0}):
        actions = [{"intersection_id": 0, "phase": "ALL_STOP"}, order | {"intersection_id": 1} | bad]
        assert post(url, "step", action={"actions": actions}).status_code == 422

    trajectory = [{"actions": [order | {"intersection_id": index} for index in range(4)]}] * 2
    result = [post(url, "step", action=action).json() for action in trajectory][-1]
    seen = result["observation"]
    crossing = seen["intersections"][0]
    assert (crossing["current_phase"], crossing["phase_duration_remaining"]) == ("EW_GREEN", 10)
    assert {"density", "queue_length", "avg_wait_time", "vehicle_mix", "obstruction"} <= set(crossing["lanes"][0])
    assert {"compliance_rate", "time_of_day", "road_type"} <= set(crossing)
    assert (seen["task_id"], seen["step_count"], len(seen["reward_breakdown"])) == ("hard", 2, 4)
    assert 0 <= result["reward"] == pytest.approx(seen["reward"])


def test_signals_grade_against_their_pass_marks(serve):
    url = serve("signals/easy")
    post(url, "reset", seed=7)
    stop = {"actions": [{"intersection_id": 0, "phase": "ALL_STOP", "green_duration": 10, "priority_override": False}]}
    results = [post(url, "step", action=stop).json() for _ in range(100)]
    grade = post(url, "grader", trajectory=[stop] * 100).json()
    assert (grade["threshold"], grade["passed"], grade["complete"]) == (0.6, False, True)
    assert grade["score"] == results[-1]["observation"]["metadata"]["final_score"]
    assert grade["score"] == pytest.approx(sum(result["reward"] for result in results) / 100)
