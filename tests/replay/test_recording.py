import json
import re

import numpy as np
import pytest

from sumo_street import write
from wayside.judging.episodes import play_episode
from wayside.player import load_player
from wayside.replays import recording as recordings
from wayside.replays.live import LiveView
from wayside.replays.recording import Recording
from wayside.replays.replay import film
from wayside_envs.contract import random_policy
from wayside_envs.drawing import BLUE, Chart, Fact, Layer, Size, State
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_of, open_sources


def watched(player, log):
    def factory(simulator, seed):
        policy = player.factory(simulator, seed)

        def act(rows):
            actions = policy(rows)
            seen = rows if rows.entities is None else rows._replace(entities=rows.entities[rows.entity_mask])
            log.append([column.tobytes() for column in (*seen.arrays.values(), np.asarray(actions))])
            return actions

        return act

    return player._replace(factory=factory)


def check_same_episode(policy, scenario):
    player, scored, filmed = load_player(policy), [], []
    source = open_sources(player.domain, scenario)[0]
    metrics = play_episode(*watched(player, scored), source.draw(3), 3, appraise=False)
    assert film(policy, watched(player, filmed), source, 3).metrics == pytest.approx(metrics, 0, 0, nan_ok=True)
    assert scored
    assert filmed == scored


@pytest.mark.parametrize(
    ("policy", "scenario"),
    [
        ("rail/random", "rail/small"),
        ("rail/planner", "rail/small"),
        ("rail/pretrained", "rail/small"),
        ("cargo/random", "cargo/supply-hard"),
        ("cargo/congestion-aware", "cargo/task_3_multimodal"),
        ("signals/random", "signals/hard"),
        ("signals/fixed-time", "signals/medium"),
        ("logiflow/random", "logiflow/hard"),
        ("logiflow/pull", "logiflow/easy"),
    ],
)
def test_the_policy_sees_and_does_just_what_it_does_in_evaluate(policy, scenario):
    check_same_episode(policy, scenario)


def test_so_it_does_in_sumo(tmp_path):
    check_same_episode("signals/max-pressure", write(tmp_path))


@pytest.mark.parametrize("scenario", ["rail/small", "cargo/task_1_time", "signals/easy", "logiflow/easy"])
def test_a_live_view_is_plain_json_and_changes_nothing(scenario):
    domain = domain_of(scenario)
    source, options = open_sources(domain, scenario)[0], domain.options()

    simulator = domain.referee(source.draw(1), options)
    policy, rows = random_policy(simulator, 1), simulator.reset()
    view, key = LiveView(domain, simulator), ""
    while not rows.episodes:
        key = json.loads(json.dumps(view.snapshot(key), allow_nan=False))["key"]
        rows = simulator.step(policy(rows))
    assert view.snapshot(key)["times"][0] > 0
    assert rows.episodes[0].metrics == play_episode(domain, options, random_policy, source.draw(1), 1, appraise=False)


def test_no_frame_is_left_out(take):
    gaps = np.diff(take.recording.times)
    assert gaps[0] > 0
    assert gaps[:-1] == pytest.approx(gaps[0])


def test_every_index_is_in_range_and_every_sentence_is_complete(take):
    chart, used = take.recording.chart, set()
    for frame in take.recording:
        for layer, columns in zip(chart.layers, frame, strict=True):
            assert columns["way"].max() < len(chart.ways)
            assert 0 <= columns["along"].min() <= columns["along"].max() <= 1
            for key, fact in layer.facts.items():
                assert columns[key].max() < {"word": len(fact.words), "peer": len(layer.names)}.get(fact.kind, 2**30)
            for index in np.unique(columns["state"]).astype(int):
                state, things = layer.states[index], columns["state"] == index
                used.add(state.name)
                assert state.shape == "hidden" or columns["way"][things].min() >= 0
                for key in re.findall(r"\{(\w+)\}", state.why):
                    assert columns[key][things].min() >= 0, (state, key)
    assert len(used) >= 6


def toy(count):
    layer = Layer([*map(str, range(count))], [State("On", BLUE, "disc")], Size(1, 1), {"fact": Fact("", decimals=1)})
    return Recording(Chart([[(0, 0)]], [], [layer], "step"))


@pytest.mark.parametrize("seed", range(5))
def test_a_recording_gives_back_what_went_in(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 0.1, 7.5, 1e8, -3, np.inf, np.nan], (rng.integers(1, 30), rng.integers(1, 9)))
    recording = toy(values.shape[1])
    for time, row in enumerate(values):
        recording.add(time, [{"state": 0, "way": 0, "fact": row}])
    kept = np.array([columns["fact"] for (columns,) in recording])
    is_shown = np.isfinite(values) & (values >= 0)
    assert ((kept >= 0) == is_shown).all()
    assert kept[is_shown] == pytest.approx(values[is_shown])


def test_only_changes_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(recordings, "MOST_CHANGES", 45)
    recording = toy(10)
    for time in range(20):
        recording.add(time, [{"state": 0, "way": 0, "fact": 1}])
    with pytest.raises(InputError, match="too large to replay: it has over 45 changes"):
        recording.add(20, [{"state": 0, "way": 0, "fact": 2}])
