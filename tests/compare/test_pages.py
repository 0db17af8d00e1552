import json
from pathlib import Path

import numpy as np
import pytest
from markupsafe import Markup

from compare.fares import FARES, NAME, WAYS, save_policy
from wayside.cli.main import main
from wayside.config import load_experiment
from wayside.player import load_player
from wayside.reports import run_report as report
from wayside.reports.history import read_history
from wayside.reports.page import page
from wayside.storage.events import EventLog
from wayside.storage.paths import locate
from wayside.storage.run_description import describe

ODD = "_$x^$ </script><img src=x> & 東京"
REPORT = ["report", "run", "--domain", NAME, "--seed", "0", "--episodes", "2"]


@pytest.fixture
def run():
    """Three stages, of which the second began at 200 decisions and the third was not reached."""
    stages = [{"name": name, "scenarios": "fares/pair"} for name in ("first", ODD, "third")]
    config = {"domain": NAME, "stop": {"decisions": 999}, "curriculum": {"advance": {"score": 0}, "stages": stages}}
    Path("trip.yaml").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    place = locate("run")
    describe(place, load_experiment("trip.yaml"), None)
    events = EventLog(place / "tensorboard", lambda *_: True)
    for step, stage in {100: 1, 200: 2, 300: 2, 400: 2}.items():
        events.add({"episode/score": step / -50, "curriculum/stage": stage}, step)
    events.add({"validation/score": -5, "validation/best_baseline": -6}, 300)
    save_policy("run/checkpoints/000000000400/policy")
    return Path("run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def table(section):
    return [line.split("\t") for line in section.locator("table").inner_text().splitlines()]


def test_a_page_keeps_text_as_text_and_stays_off_the_network(open_page):
    script = 'document.querySelector("i").textContent = data.name + data.gap;'
    body = Markup("<b>{}</b><i></i><script>document.title = 'foreign'</script>").format(ODD)
    Path("page.html").write_bytes(page(ODD, body, {"name": ODD + "<!--<script>", "gap": float("nan")}, script))
    with pytest.raises(AssertionError):
        open_page(Path("page.html"))
    assert "Content Security Policy" in open_page.faults.pop()

    Path("page.html").write_bytes(
        page(ODD, body.partition("<script>")[0], {"name": ODD + "<!--", "gap": np.nan}, script)
    )
    shown = open_page(Path("page.html"))
    assert [shown.title(), shown.inner_text("b"), shown.inner_text("i")] == [ODD, ODD, ODD + "<!--null"]
    assert shown.evaluate("() => fetch('data:,x').then(() => 'allowed', () => 'refused')") == "refused"
    assert all("Content Security Policy" in fault for fault in open_page.faults)
    open_page.faults.clear()


def test_the_history_has_the_stages_and_outlives_a_record_cut_short(run):
    [file] = run.glob("tensorboard/*")
    file.write_bytes(file.read_bytes()[:-9])
    history = read_history(run)
    assert (history.stages, history.stage_count) == ([(1, "first", 0, 200), (2, ODD, 200, 400)], 3)
    assert np.array(history.curves["episode/score"]).tolist() == [[100, 200, 300, 400], [-2, -4, -6, -8]]
    assert "validation/score" not in history.curves


def test_the_report_shows_what_was_worked_by_hand(run, open_page, monkeypatch):
    monkeypatch.delitem(FARES.baselines, "random")
    before = contents(run)
    assert main(REPORT) == 0
    assert contents(run).keys() - before.keys() == {run / "report.html"}
    assert contents(run).items() > before.items()
    shown = open_page(run / "report.html")
    assert "400 decisions · the latest checkpoint, 000000000400" in shown.inner_text("main > p")
    assert shown.locator(".tiles strong").all_inner_texts() == ["-4.2500", "-5.2500", "+1.0000"]
    assert "Best baseline: fares/plane" in shown.inner_text(".tiles")
    assert "Ahead of that baseline" in shown.inner_text(".tiles")

    shown.evaluate("() => document.querySelectorAll('details').forEach(folded => folded.open = true)")
    learning, scaling, penalties, front = shown.locator("section").all()
    assert all(section.locator("svg").bounding_box()["height"] > 150 for section in shown.locator("section").all())
    assert {"1 first", "2 _$x^$ </scr… src=x> & 東京", "best baseline"} <= {
        *learning.locator("text").all_text_contents()
    }
    assert table(learning)[1:] == [["1 first", "0", "200"], [f"2 {ODD}", "200", "200"]]
    assert table(scaling)[1:] == [
        [size, "-4.2500", "-5.2500", "-9.2500"] for size in ("2 agents, fares/pair", "40 agents, fares/crowd")
    ]
    assert ["2 agents, fares/pair: fares/plane", "0.7500", "4.5000"] in table(penalties)
    assert "5.25" in penalties.locator("text").all_text_contents()
    assert "on fares/crowd, seeds 0 to 1" in front.inner_text()
    assert table(front)[1] == ["100% / 0%", "1.5000", "9.0000", "-1.5000", "yes"]


def test_many_scenarios_are_pooled_by_size(run, monkeypatch):
    monkeypatch.setattr(type(FARES), "objectives", ())
    monkeypatch.setattr(type(FARES), "penalties", ())
    Path("trips").mkdir()
    for travellers in range(20, 36):
        Path(f"trips/{travellers}.json").write_text(str(travellers))
    assert main([*REPORT, "--on", "trips", "--out", "pooled.html"]) == 0
    text = Path("pooled.html").read_text()
    assert all(f"{low} to {low + 1} agents, {low}, {low + 1}<" in text for low in range(20, 36, 2))
    assert ("Pareto" in text, "penalty" in text) == (False, False)


def test_very_large_built_in_scenarios_are_left_out_but_never_all(monkeypatch):
    player = load_player("fares/plane", NAME)
    for most, played in {40: ["fares/crowd", "fares/pair"], 39: ["fares/pair"], 1: ["fares/pair"]}.items():
        monkeypatch.setattr(report, "MOST_AGENTS", most)
        assert [*report._quick_scenarios(player)] == played


def test_a_run_cannot_make_the_report_import_its_domain(run, capsys):
    assert main(["report", "run"]) == 0
    assert "only the learning curves" in capsys.readouterr().err
    text = (run / "report.html").read_text()
    assert (text.count("<svg"), "which is not installed" in text) == (1, True)


def test_a_run_that_has_just_begun_has_a_report(run):
    for name in ("checkpoints", "tensorboard"):
        (locate(run) / name).remove()
    assert main(REPORT) == 0
    text = (run / "report.html").read_text()
    assert ("has logged nothing yet" in text, "has no checkpoint yet" in text) == (True, True)


@pytest.mark.parametrize(
    ("words", "damage", "message"),
    [
        (["report", "walk"], {}, "walk: no such run"),
        (["report", "run/checkpoints/000000000400"], {}, "did you mean run?"),
        (["report", "."], {"trials/001/run.json": "{}"}, "did you mean trials/001?"),
        (REPORT, {"run/run.json": "[]"}, "run.json: damaged"),
        (REPORT, {"run/run.json": '{"format": 99}'}, "has format 99"),
        (REPORT, {"run/config.yaml": "domain: rail"}, "config.yaml or run.json is damaged"),
        ([*REPORT, "--option", "taxes=1"], {}, "did you mean 'tax'?"),
        ([*REPORT, "--out", "run/config.yaml"], {}, "is among the inputs"),
        ([*REPORT, "--out", "run/tensorboard/events.out.tfevents.000001"], {}, "is among the inputs"),
        ([*REPORT, "--on", "a.json", "--out", "a.json"], {"a.json": "1"}, "is among the inputs"),
        (["evaluate", "--domain", NAME, "run", "a.json", "--pareto", "a.json"], {"a.json": "1"}, "is among the inputs"),
        (["evaluate", "rail/greedy", "rail/small", "--pareto", "x.html"], {}, "rail has no objectives"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(words, damage, message, run, capsys):
    for name, text in damage.items():
        locate(name).write(text.encode())
    before = contents(Path())
    assert main(words) == 2
    error = capsys.readouterr().err
    assert (message in error, error.count("\n"), contents(Path())) == (True, 1, before)


def test_evaluate_traces_the_front(open_page, capsys):
    # It takes the cab for a train that is a little quicker, and so goes wrong where time counts 50% to 70%.
    save_policy(ODD.replace("/", ""), WAYS | {"cab": (2.4, 5.1)}, tax=1)
    words = ["evaluate", "--domain", NAME, ODD.replace("/", ""), "fares/pair", "--episodes", "3"]
    assert main([*words, "--pareto", "front.html", "--json", "front.json"]) == 0
    result = json.loads(Path("front.json").read_text())
    plane, cab, train, barge = (
        (time + 1, cost + 1) for time, cost in map(WAYS.get, ["plane", "cab", "train", "barge"])
    )
    expected = [plane] * 3 + [cab] * 3 + [train] + [barge] * 4
    assert [(*point["objectives"].values(),) for point in result["pareto"]] == expected
    assert [point["on_front"] for point in result["pareto"]] == [outcome != cab for outcome in expected]
    assert result["pareto"][1]["weights"] == {"time": 0.9, "cost": 0.1}
    assert (len(result["episodes"]), result["summary"]["cost"]) == (3, 13)
    assert "0% / 100% 10.0000 2.0000 -2.0000 yes" in [" ".join(s.split()) for s in capsys.readouterr().out.splitlines()]
    shown = open_page(Path("front.html"))
    assert shown.inner_text("h1") == ODD.replace("/", "")
    assert "Of the 11, 8 are on the front" in shown.inner_text("section")
