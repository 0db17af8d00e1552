"""The replay and the words for a language model, against the solution that the episode ends with."""

from itertools import groupby

import numpy as np

from dispatch_problems import document, events_of, play, problem, step, train
from wayside.judging.episodes import play_out
from wayside.replays.recording import Camera, viewer_of
from wayside_envs.dispatch.dialect import DispatchDialect
from wayside_envs.dispatch.domain import DISPATCH
from wayside_envs.dispatch.simulator import Options
from wayside_envs.registry import open_sources


def filmed(scenario, policy, **options):
    simulator = DISPATCH.referee(scenario, Options(**options))
    camera = Camera(viewer_of(DISPATCH)(simulator))
    play_out(DISPATCH, simulator.options, camera, DISPATCH.baselines[policy](simulator, 0))
    return simulator, camera.recording


def test_filming_changes_nothing_and_each_train_is_shown_on_the_resource_that_it_holds():
    scenario, options = open_sources(DISPATCH, {"trains": 8, "load": 1})[0].draw(2), {"running_delays": 1}
    simulator, recording = filmed(scenario, "random", **options)
    events = events_of(simulator)
    assert events == events_of(play(scenario, "random", **options)[0])
    uses, seen = [own.by_operation("uses") for own in scenario.trains], 0
    for time, (layer,) in zip(recording.times, recording, strict=True):
        at = {event["train"]: event["operation"] for event in events if event["time"] < time}
        for index, number in at.items():
            for resource in uses[index][number]["resource"]:
                assert layer["way"][index] // 2 == layer["resource"][index] == resource
                seen += 1
    assert seen > 1000


def test_the_story_of_a_meeting():
    loop = [step("loop1", 10), step("loop2", 30)]
    east = train(step(), step("west", 100, start_lb=100), loop, step("east", 100))
    west = train(step(), step("east", 300), loop, step("west", 100))
    _, recording = filmed(problem(document(east, west)), "planner")
    names = [state.name for state in recording.chart.layers[0].states]
    frames = [layer for (layer,) in recording]
    story = [name for name, _ in groupby(names[int(layer["state"][0])] for layer in frames)]
    assert story == ["Not yet due", "Running late", "Waiting", "Running late", "Arrived"]
    assert {layer["other"][0] for layer in frames} == {-1, 1}
    middle = frames[recording.times.index(150)]["way"].astype(int)
    headings = [np.sign(np.diff(np.asarray(recording.chart.ways[way])[:, 0])).item() for way in middle]
    assert sorted(headings) == [-1, 1]


def test_a_wait_in_words():
    scenario = problem(document(train(step(), step("a", 600)), train(step(), step("a", 500, start_lb=200))))
    simulator = DISPATCH.referee(scenario, Options())
    rows = simulator.reset()
    dialect = DispatchDialect(DISPATCH, simulator.options, simulator)
    dialect.see(rows)
    text = dialect.describe(dialect.observe())
    assert "In 200 s, train 1 would wait 400 s for another train" in text
    assert "push: +300 in all (its own -400, the rival's +700)" in text
    dialect.hear(dialect.parse('{"actions": [{"agent": 1, "action": "push"}]}'))
    simulator.step(dialect.chosen)
    assert simulator.scenes[0].plan.ledger["cost"] == 700 + 1300
