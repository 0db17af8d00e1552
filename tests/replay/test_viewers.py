"""What each domain draws, against what its simulator reports by other means."""

from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ImageColor

from wayside.judging.episodes import play_out
from wayside.replays.picture import Painter
from wayside.replays.recording import Camera, viewer_of
from wayside_envs.drawing import AMBER, BLUE
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.state import BROKEN, Railway
from wayside_envs.registry import domain_of, open_sources


def filmed(name, rule):
    domain = domain_of(name)
    simulator = domain.referee(open_sources(domain, name)[0].draw(1), domain.options(), record=True)
    camera = Camera(viewer_of(domain)(simulator))
    policy = domain.baselines[rule](simulator, 0) if isinstance(rule, str) else rule
    return simulator, camera, play_out(domain, domain.options(), camera, policy, appraise=False)


def series(recording, layer, key):
    """By frame and thing."""
    return np.array([frame[layer][key] for frame in recording])


def state_names(recording, layer):
    names = np.array([state.name for state in recording.chart.layers[layer].states])
    return names[series(recording, layer, "state").astype(int)]


def test_the_story_of_two_trains_that_meet(meeting):
    names, other = state_names(meeting.recording, 0), series(meeting.recording, 0, "other")
    stories = [[name for name, _ in groupby(own)] for own in names.T]
    assert stories[0] == ["Not yet due", "Ready", "Running", "Dwelling", "Running", "Arrived"]
    assert stories[1] == ["Not yet due", "Ready", "Running", "Waiting", "Running", "Running late", "Arrived"]
    assert np.flatnonzero(names[:, 0] == "Dwelling")[-1] == 14
    assert set(other[names[:, 1] == "Waiting", 1]) == {0}
    assert np.flatnonzero(names[:, 1] == "Running late")[0] == 21
    assert np.flatnonzero(names[:, 2] == "Not yet due")[-1] == 49


def test_trains_are_drawn_in_the_cells_to_which_their_actions_take_them():
    simulator, camera, _ = filmed("rail/medium", "random")
    scenario, recording = simulator.scenarios[0], camera.recording
    railway, middles = Railway.start(scenario, "ecml2026"), np.array(recording.chart.ways)[:, 1]
    ways, names = series(recording, 0, "way").astype(int), state_names(recording, 0)
    for step, actions in enumerate(simulator.actions(0), 1):
        play(railway, actions[None])
        on_map = railway.trains["node"] != NOWHERE
        cells = scenario.network.places[railway.trains["node"][on_map], :2]
        assert (middles[ways[step, on_map], ::-1] // 1 == cells).all()
        assert ((names[step] == "Broken down") == (railway.trains["state"] == BROKEN))[on_map].all()
    assert (names == "Broken down").any()


def test_all_track_is_drawn():
    _, camera, _ = filmed("rail/small", "greedy")
    chart = camera.recording.chart
    pieces = [frozenset(map(tuple, way.tolist())) for way in chart.ways]
    assert {pieces[way] for way in chart.strokes[1].ways} == set(pieces)


def test_shipments_ride_just_when_the_plan_says():
    simulator, camera, _ = filmed("cargo/supply-hard", "greedy")
    recording, expected = camera.recording, np.full((1000, simulator.scenarios[0].agent_count), -1)
    for shipment, service, departure, arrival, _ in simulator.plan(0).legs.tolist():
        expected[departure + 1 : arrival, shipment] = service
    drawn = np.where(series(recording, 0, "along") > 0, series(recording, 0, "service"), -1)
    assert (drawn >= 0).any()
    assert (drawn == expected[: len(drawn)]).all()


def test_terminals_hold_what_the_simulator_charges_for():
    simulator, camera, _ = filmed("cargo/supply-hard", "greedy")
    scene, drawn = simulator.scenes[0], series(camera.recording, 1, "stock")[:-1]
    limited = np.isfinite(scene.yards["storage"])
    charged = scene.stock.T[: len(drawn)]
    assert charged.any()
    assert np.abs(drawn - charged)[:, limited].max() <= 0.5


def test_queues_grow_only_at_the_lanes_that_never_get_green():
    _, camera, _ = filmed("signals/medium", lambda rows: np.zeros(len(rows.agent), np.int64))
    recording = camera.recording
    names, queues = state_names(recording, 0), series(recording, 0, "queue")[-1]
    is_red = (names != "Green").all(axis=0)
    sides = {name.split()[2] for name in np.array(recording.chart.layers[0].names)[is_red]}
    assert sides in ({"north", "south"}, {"east", "west"})
    assert queues[is_red].min() > max(20, queues[~is_red].max())
    assert state_names(recording, 1)[-1, 0] in ("Long wait", "Emergency")


def test_pedestrians_are_drawn_at_their_crossings_for_as_long_as_they_wait():
    domain = domain_of("signals/easy")
    settings = {"rows": 1, "columns": 1, "crossings": 1, "pedestrians": 300, "steps": 60}
    scenario, options = domain.sources(settings, None)[0].draw(0), domain.options(protocol="resco")
    simulator = domain.referee(scenario, options)
    camera = Camera(viewer_of(domain)(simulator))
    metrics = play_out(domain, options, camera, domain.baselines["fixed-time"](simulator, 0))
    recording = camera.recording
    waiting, names = series(recording, 2, "queue"), state_names(recording, 2)
    assert 10 * waiting.sum() / len(scenario.walkers) == pytest.approx(metrics["pedestrian_wait"], rel=0.15)
    assert ((waiting > 0) == (names == "Pedestrians wait")).all() and "Pedestrians cross" in names
    centre, *kerbs = (
        np.ravel(recording.chart.ways[int(way)]) for at in (1, 2) for way in series(recording, at, "way")[0]
    )
    assert [np.hypot(*(kerb - centre)) for kerb in kerbs] == pytest.approx([10.4] * 4, abs=0.2)


def test_the_parcels_that_reach_retail_add_up_to_what_was_delivered():
    _, camera, metrics = filmed("logiflow/hard", "pull")
    dest, volume = (series(camera.recording, 0, key)[-1] for key in ("dest", "volume"))
    has_arrived = state_names(camera.recording, 0)[-1] == "Unloaded"
    assert abs(volume[has_arrived & (dest >= 10)].sum() - metrics["delivered"]) < 1e-6
    assert metrics["delivered"] > 200


def test_the_manuals_viewer_draws():
    manual = (Path(__file__).parents[2] / "docs" / "replays.md").read_text()
    names = {}
    exec(manual.partition("```python")[2].partition("```")[0], names)
    viewer = names["LaneViewer"](SimpleNamespace(now=0, position=np.array([10, 90]), ahead=np.array([1, -1])))
    picture = np.asarray(Painter(viewer.chart()).paint(viewer.time(), viewer.frame()))[:-50]
    behind, ahead = ((picture == ImageColor.getrgb(colour)).all(axis=2).nonzero()[1].mean() for colour in (AMBER, BLUE))
    assert (behind, ahead) == pytest.approx((44 + 63.2, 44 + 568.8), abs=1)
