"""Problems in, solutions out, and the scenarios to learn from."""

import copy
import csv
import json
import zipfile

import numpy as np
import pytest
from pydantic import ValidationError

import wayside
from dispatch_problems import document, objective, problem, random_document, step, train
from wayside_envs.dispatch.domain import DISPATCH
from wayside_envs.dispatch.files import document_of, read_problems
from wayside_envs.errors import InputError
from wayside_envs.registry import open_sources

GOOD = document(train(step(), step("=a", 100)), train(step(), [step("=a", 50, start_lb=10), step("b", 500)]))


def put(path, content, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content), encoding)
    return path


def changed(*place, to):
    content = part = copy.deepcopy(GOOD)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = to
    return content


def test_a_file_a_folder_and_a_zip_give_the_same_problems(tmp_path, caplog):
    put(tmp_path / "all/line_10.json", GOOD, "utf-16")
    put(tmp_path / "all/line_2.JSON", GOOD, "utf-8-sig")
    put(tmp_path / "all/solution.json", {"objective_value": 0, "events": []})
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in (tmp_path / "all").iterdir():
            archive.write(file, f"inner/{file.name}")
    for path in (tmp_path / "all", tmp_path / "all.zip"):
        found = read_problems(path)
        assert [own.name for own in found] == ["line_2", "line_10"]
        assert [*map(document_of, found)] == [document_of(problem(GOOD))] * 2
    assert "solution.json: passed over" in caplog.text
    assert [own.name for own in read_problems(tmp_path / "all", only=["line*"], leave_out=["*_2"])] == ["line_10"]
    with pytest.raises(InputError, match=r"holds no DISPLIB problem .* `only`"):
        read_problems(tmp_path / "all", only=["other"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed("trains", 1, 2, "min_duration", to=-1), "train 1, operation 2: min_duration: should be greater"),
        (changed("trains", 1, 2, "start_lb", to=1.5), "train 1, operation 2: start_lb: should be a valid integer"),
        (changed("trains", 1, 2, "start_lb", to=True), "train 1, operation 2: start_lb: should be a valid integer"),
        (changed("trains", 0, 1, "start_lbb", to=1), "train 0, operation 1: start_lbb: unknown key"),
        (changed("trains", 0, 1, "resources", to=[{}]), "train 0, operation 1: resources.0.resource: is missing"),
        (changed("trains", 0, 1, "successors", to=[7]), "train 0, operation 1: has the successor 7"),
        (changed("trains", 0, 1, "successors", to=[1]), "train 0, operation 1: has the successor 1, which does not"),
        (changed("trains", 1, 1, "successors", to=[]), "train 1, operation 1: has no successors"),
        (changed("trains", 1, 0, "successors", to=[1]), "train 1, operation 2: is no operation's successor"),
        (changed("trains", 1, 1, "start_ub", to=9), "train 1, operation 1: its start_ub, 9, is before"),
        (changed("trains", 1, 1, "start_lb", to=2 * 10**9 - 9), "count seconds from the problem's own start"),
        (changed("trains", 1, to=[]), "train 1: List should have at least 1 item"),
        (changed("trains", to=[]), "trains: List should have at least 1 item"),
        (changed("objective", 1, "operation", to=9), "objective component 1: there is no train 1 with an operation 9"),
        (changed("objective", 0, "type", to="other"), "objective component 0: type: should be 'op_delay'"),
        ({"trains": GOOD["trains"]}, "objective: is missing"),
        ({"events": []}, "not a DISPLIB problem"),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(tmp_path, content, message):
    with pytest.raises(InputError) as refusal:
        read_problems(put(tmp_path / "bad.json", content))
    assert str(refusal.value).startswith(f"{tmp_path / 'bad.json'}: ") and message in str(refusal.value)


def test_writing_a_problem_and_reading_it_changes_nothing():
    for seed in range(30):
        first = problem(random_document(seed))
        again = problem(document_of(first))
        assert all(
            np.array_equal(*pair)
            for trains in zip(first.trains, again.trains, strict=True)
            for pair in zip(*trains, strict=True)
        )


def test_saved_actions_are_a_solution_and_a_table_of_times(tmp_path):
    path, out = put(tmp_path / "in/line.json", GOOD), tmp_path / "out"
    result = wayside.evaluate_policy("dispatch/greedy", path, episodes=2, save_actions=out, workers=1)
    solution = json.loads((out / "line.json").read_text())
    assert solution["objective_value"] == objective(GOOD, solution["events"]) == result.episodes[0]["objective"] == 220
    rows = [*csv.DictReader((out / "line.times.csv").read_text("utf-8-sig").splitlines())]
    assert [*rows[1].values()] == ["0", "1", "'=a", "60", "160", "0", "60", "0"]
    assert sum(int(row["cost"]) for row in rows) == 220
    assert [file.name for file in (out / "problems").iterdir()] == ["line-seed1.json"]
    varied, solution = (json.loads((folder / "line-seed1.json").read_text()) for folder in (out / "problems", out))
    assert objective(varied, solution["events"]) == result.episodes[1]["objective"]


def test_a_solution_never_replaces_a_problem(tmp_path):
    path = put(tmp_path / "line.json", GOOD, "utf-16")
    with pytest.raises(InputError, match="is a problem, and its solution would replace it"):
        wayside.evaluate_policy("dispatch/greedy", path, episodes=1, save_actions=tmp_path, workers=1)
    assert json.loads(path.read_bytes()) == GOOD


def test_variations_keep_trains_that_are_close_in_time_and_only_delay_them(tmp_path):
    whole = document_of(open_sources(DISPATCH, {"trains": 60, "late": 0})[0].draw(0))
    path = put(tmp_path / "day.json", whole)
    (saved,), (cut,) = (
        open_sources(DISPATCH, path),
        open_sources(DISPATCH, {"problems": path, "trains": [4, 6], "late": 0}),
    )
    assert document_of(saved.draw(0)) == whole
    delays = saved.draw(1).departures - saved.draw(0).departures
    assert delays.min() == 0 and 8 < np.count_nonzero(delays) < 30
    for seed in range(10):
        part = cut.draw(seed)
        assert 4 <= part.agent_count <= cut.max_agents == 6
        assert all(own in whole["trains"] for own in document_of(part)["trains"])
        assert np.ptp(part.departures) < np.ptp(saved.draw(0).departures) / 4


def test_generated_lines_are_valid_and_always_have_a_plan():
    settings = {
        "trains": [1, 30],
        "stations": [2, 12],
        "on_track": [0, 1],
        "double_track": [0, 1],
        "load": [0.3, 2],
        "release_time": [0, 300],
    }
    (source,) = open_sources(DISPATCH, settings)
    for seed in range(40):
        assert DISPATCH.referee(problem(document_of(source.draw(seed))), DISPATCH.options()).reset().episodes == []


@pytest.mark.parametrize("settings", [{"problems": "some.zip", "stations": 4}, {"leave_out": ["a"]}])
def test_a_setting_without_effect_is_refused(settings):
    with pytest.raises(ValidationError, match="problems"):
        open_sources(DISPATCH, settings)
