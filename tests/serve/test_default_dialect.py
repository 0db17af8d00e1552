"""The default dialect on every part of the contract, and advice from a policy with a memory."""

import json

import jsonschema
import pytest
import requests

from toy_domains import SIGNS
from toy_drones import DRONES, remembering
from wayside.llm.run import play_episode
from wayside_envs.dialect import Dialect, Game
from wayside_envs.errors import InputError

DOMAIN = "toy_drones:DRONES"
STEERING = [{"turn": 1, "climb": -0.5}, {"turn": 0.25}, {"turn": 0, "climb": 0.125}]


def start(advisor=None, domain=DRONES):
    return Game(domain, domain.options(), domain.bench_source(3).draw(4), advisor, 4)


def choices(actions):
    return {"actions": [{"agent": agent, "action": action} for agent, action in enumerate(actions)]}


def test_an_observation_has_names_the_entities_that_are_there_and_the_image():
    seen = json.loads(json.dumps(start().observe(), allow_nan=False))
    assert seen["feature_names"] == ["round", "wind", "turn.effort", "climb.effort"]
    assert (seen["entity_feature_names"], seen["continuous"]) == (["distance"], True)
    assert [each["entities"] for each in seen["agents"]] == [[], [[7]], [[3], [7]]]
    assert [each["allowed"] for each in seen["agents"]] == [["turn", "climb"], ["turn"], ["turn", "climb"]]
    assert seen["agents"][0]["image"] == [[[line]] * 2 for line in range(20)]
    *_, last, instruction = Dialect.describe(seen).splitlines()
    assert "turn.effort=0.25 climb.effort=0.5; entity distance=3; entity distance=7; " in last
    assert "one pixel in 2 each way: [[[0]],[[2]]," in last
    assert "from -1 to 1" in instruction


def test_a_domain_without_these_parts_has_the_plain_observation():
    game = start(domain=SIGNS)
    seen = game.observe()
    assert (set(seen), set(seen["agents"][0])) == ({"agents"}, {"agent", "group", "features", "allowed"})
    with pytest.raises(InputError, match="agent 0 may not"):
        game.step(Dialect.read(choices([{"a": 1}])))


def test_continuous_actions_are_checked_and_played_over_http(serve):
    url = serve("drones/small", domain=DOMAIN)
    schemas, first = requests.get(f"{url}/schema").json(), requests.post(f"{url}/reset").json()
    jsonschema.validate(first["observation"], schemas["observation"])
    jsonschema.validate(choices(STEERING), schemas["action"])
    for bad in ("turn", {}, {"turn": 1.01}, {"turn": 0, "climb": 0}, {"turn": True}, {"turn": "1"}, [0]):
        reply = requests.post(f"{url}/step", json={"action": choices([STEERING[0], bad, STEERING[2]])})
        assert reply.status_code == 422
        assert "agent 1 needs" in reply.text or "actions.1.action" in reply.text
    reply = requests.post(f"{url}/step", json={"action": choices(STEERING)}).json()
    while not reply["done"]:
        reply = requests.post(f"{url}/step", json={"action": {"pass": True}}).json()
    assert reply["metadata"]["score"] == 1 - 5 + 0.25 + 1.25


def test_a_model_plays_continuous_actions(endpoint):
    replies = iter([json.dumps(choices(STEERING))])
    endpoint.answer = lambda _: next(replies, "no idea")
    outcome = play_episode("drones/small", domain_name=DOMAIN)
    assert (outcome.score, outcome.unusable_replies) == (-2.5, 3)


@pytest.mark.parametrize("who_chooses", ["advisor", "client", "both"])
def test_an_advisor_is_shown_every_row_once_and_in_order(who_chooses):
    shown = []

    def watching(simulator, seed):
        policy = remembering(simulator, seed)
        return lambda rows: (shown.append((rows.observation[0, 0], rows.agent.tolist())), policy(rows))[1]

    game = start(watching)
    while not game.done:
        with pytest.raises(InputError):
            game.step(Dialect.read(choices([])))
        if who_chooses == "client" or (who_chooses == "both" and game.steps % 2):
            game.step(None)
        else:
            assert game.advice() == game.advice()
            game.step(game.advice())
    assert shown == [(0, [0, 1, 2]), (1, [0, 1, 2]), (2, [0]), (3, [1, 2]), (4, [1, 2]), (5, [1, 2])]
    with pytest.raises(InputError, match="over"):
        game.advice()


def test_a_policy_with_memory_scores_the_same_on_the_simulator_here_and_on_a_server(serve):
    simulator = DRONES.referee(DRONES.bench_source(3).draw(4), DRONES.options())
    policy, rows = remembering(simulator, 4), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    for url in (None, serve("drones/small", domain=DOMAIN)):
        outcome = play_episode("drones/small", "drones/remembering", url=url, seed=4, domain_name=DOMAIN)
        assert outcome.score == rows.episodes[0].metrics["score"] != 0
