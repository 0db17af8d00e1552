import numpy as np
import pytest
from flawed_domain import Flawed
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.pre_checks.env import check_multiagent_environments
from ray.tune import register_env
from relay_domain import RELAY, REST, SPRINT, WALK, Generator, Options, Race

from wayside.evaluate import evaluate
from wayside.views import aec_env, gymnasium_env, parallel_env, rllib_env
from wayside.views.parallel import ParallelView
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_of, open_sources

CASES = {
    "overlapping": ({"runners": 5}, RELAY),
    "one after another": ({"runners": 3, "gap": 9}, RELAY),
    "cut off, some before their start": ({"runners": 6, "gap": 2, "track": {"horizon": 6}}, RELAY),
    "rail": ("rail/small",),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
WALKS, SMOOTH_WALKS = ({}, Flawed()), ({}, Flawed(sizes={"continuous": True}))
ALL_PARTS = CASES | {"entities and pictures": WALKS, "continuous": SMOOTH_WALKS}
every_kind = pytest.mark.parametrize("case", ALL_PARTS.values(), ids=ALL_PARTS)


@every_kind
@pytest.mark.filterwarnings("error")
def test_pettingzoos_parallel_checks(case):
    parallel_api_test(parallel_env(*case), num_cycles=2000)
    parallel_seed_test(lambda: parallel_env(*case))


@every_kind
@pytest.mark.filterwarnings("ignore:Observation|Environment has not defined|Action mask")
def test_pettingzoos_aec_checks(case):
    api_test(aec_env(*case), num_cycles=100)
    seed_test(lambda: aec_env(*case), num_cycles=100)


@every_kind
@pytest.mark.filterwarnings("error")
def test_gymnasiums_check(case):
    check_env(gymnasium_env(*case), skip_render_check=True)


@every_kind
@pytest.mark.parametrize("masks", [False, True])
def test_rllibs_check(case, masks):
    env = rllib_env(*case, masks=masks)
    check_multiagent_environments(env)
    observations, _ = env.reset(seed=0)
    assert {env.get_observation_space(name).contains(seen) for name, seen in observations.items()} == {True}


def last_allowed(mask):
    return np.flatnonzero(mask)[-1]


def play_batched(scenarios, domain=None):
    """The score, and each agent's return and number of choices, straight from the simulator."""
    domain = domain or domain_of(scenarios)
    options, sources = domain.options(), open_sources(domain, scenarios)
    (result,) = evaluate(
        domain, options, lambda *_: lambda rows: np.array([*map(last_allowed, rows.mask)]), sources, [3]
    )
    simulator = domain.simulator(1, lambda _: sources[0].draw(3), options)
    calls = [simulator.reset()]
    while not calls[-1].episodes:
        calls.append(simulator.step(np.array([*map(last_allowed, calls[-1].mask)])))
    agents, rewards = (np.concatenate([getattr(rows, name) for rows in calls]) for name in ("agent", "reward"))
    return result["score"], np.bincount(agents, rewards), np.bincount(agents) - 1


@every_case
def test_the_parallel_view_plays_the_simulators_episode(case):
    score, returns, _ = play_batched(*case)
    env = parallel_env(*case)
    observations, _ = env.reset(seed=3)
    totals = dict.fromkeys(env.agents, 0.0)
    while env.agents:
        actions = {name: last_allowed(observations[name]["action_mask"]) for name in env.agents}
        observations, rewards, _, _, infos = env.step(actions)
        assert observations.keys() == actions.keys()
        assert env.state_space.contains(env.state())
        for name, reward in rewards.items():
            totals[name] += reward
    assert list(totals.values()) == pytest.approx(returns)
    assert {info["score"] for info in infos.values()} == {score}


@every_case
def test_the_controller_plays_the_simulators_episode(case):
    score, returns, choices = play_batched(*case)
    env = gymnasium_env(*case)
    observation, info = env.reset(seed=3)
    rewards, terminated, truncated = [], False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(last_allowed(observation["action_mask"]))
        rewards.append(reward)
    assert (len(rewards), sum(rewards), info["score"]) == (choices.sum(), pytest.approx(returns.sum()), score)


@every_case
def test_rllibs_episode_holds_every_choice_and_ends_with_the_simulators(case):
    score, _, choices = play_batched(*case)
    env = rllib_env(*case, masks=True)
    observations, infos = env.reset(seed=3)
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=lambda *_: "shared")
    episode.add_env_reset(observations=observations, infos=infos)
    while not episode.is_done:
        actions = {name: last_allowed(observations[name]["action_mask"]) for name in episode.get_agents_to_act()}
        observations, rewards, terminations, truncations, infos = env.step(actions)
        episode.add_env_step(observations, actions, rewards, infos, terminateds=terminations, truncateds=truncations)
    assert terminations["__all__"] != truncations["__all__"]
    assert {info["score"] for info in infos.values()} == {score}
    lengths = {name: len(own) for name, own in episode.agent_episodes.items()}
    assert lengths == {name: count for name, count in zip(env.possible_agents, choices, strict=False) if count}


@pytest.mark.filterwarnings("ignore")
def test_stock_ppo_learns_through_the_view(ray_running):
    register_env("relay", lambda _: rllib_env({"runners": 3, "gap": 5}, "relay_domain:RELAY"))
    config = (
        PPOConfig()
        .environment("relay")
        .env_runners(num_env_runners=0, rollout_fragment_length=37)  # so that fragments end all over the episode
        .training(train_batch_size_per_learner=370, minibatch_size=64, num_epochs=4, lr=1e-2)
        .rl_module(model_config={"fcnet_hiddens": [32]})
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_: "shared")
        .reporting(metrics_num_episodes_for_smoothing=30)
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(4)]
    algorithm.stop()
    # Chance earns 7, and the mean of 30 such episodes has a standard error of 0.3.
    assert returns[0] < 8.2 < returns[-1]


def test_the_parallel_view_step_by_step():
    env = parallel_env({"runners": 2, "track": {"laps": 2, "horizon": 3}}, RELAY, prize=10)
    observations, infos = env.reset(seed=5)
    assert observations["agent_0"]["observation"].tolist() == [0, 0, 5]
    assert [seen["action_mask"].tolist() for seen in observations.values()] == [[0, 1, 0], [1, 0, 0]]
    for actions, message in ({}, "agent_0 has a choice to make"), ({"agent_0": -1}, "must be from 0 to 2"):
        with pytest.raises(ValueError, match=message):
            env.step(actions)

    # Sprinting is masked, so agent 0 walks. Agent 1 has no choice yet.
    _, rewards, _, _, infos = env.step({"agent_0": np.int8(SPRINT), "agent_1": None})
    assert (rewards, infos["agent_1"]) == ({"agent_0": 10, "agent_1": 0}, {"group": "odd", "elapsed": 1})
    assert env.state().tolist() == [1, 2]

    _, rewards, terminations, truncations, _ = env.step({"agent_0": np.array(REST), "agent_1": WALK})
    assert rewards == {"agent_0": 0, "agent_1": 10}
    assert (terminations, truncations) == ({"agent_0": True, "agent_1": False}, {"agent_0": False, "agent_1": True})
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({})


def test_what_a_caller_writes_into_a_steps_results_does_not_come_back():
    clean, marked = (parallel_env("rail/small") for _ in range(2))
    clean.reset(seed=1), marked.reset(seed=1)
    for step in range(60):
        actions = dict.fromkeys(clean.agents, 1)
        (seen, *expected), (observations, *results) = clean.step(actions), marked.step(actions)
        assert (observations.keys(), results) == (seen.keys(), expected)
        if step % 3 == 0:
            for info in results[-1].values():
                info["note"] = step
        for by_agent in observations, *results:
            by_agent.update(dict.fromkeys(by_agent, 7), __all__=True)


@pytest.mark.parametrize(("horizon", "ending"), [(1, (False, True)), (9, (True, False))])
def test_the_controller_tells_a_cut_off_from_an_end(horizon, ending):
    env = gymnasium_env({"runners": 2, "gap": 0, "track": {"laps": 1 + (horizon == 1), "horizon": horizon}}, RELAY)
    assert env.reset(seed=0)[1]["agent"] == "agent_0"
    _, reward, _, _, info = env.step(WALK)
    assert (reward, info["agent"]) == (0, "agent_1")
    assert env.step(WALK)[1:4] == (2, *ending)


def test_an_episode_without_any_choice_ends_at_the_first_step():
    case = {"track": {"laps": 0}}, RELAY
    parallel, controller, rllib = parallel_env(*case), gymnasium_env(*case), rllib_env(*case)
    for env in parallel, controller, rllib:
        env.reset(seed=0)
    assert parallel.step({})[2] == {"agent_0": True, "agent_1": True}
    assert controller.step(0)[2]
    assert rllib.step({})[2] == {"__all__": True}


def test_sources_of_different_sizes_share_one_set_of_agents():
    env = ParallelView(RELAY, [Race("a", Generator(runners=1)), Race("b", Generator(runners=3))], Options())
    assert len(env.possible_agents) == 3
    assert [len(env.reset(seed=seed)[0]) for seed in (0, 1)] == [1, 3]
    assert {len(env.reset()[0]) for _ in range(20)} == {1, 3}


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="give its domain too"):
        parallel_env("some/file.pkl")
    with pytest.raises(InputError, match="did you mean 'prize'"):
        parallel_env("relay/pair", RELAY, price=1)
    with pytest.raises(InputError, match="did you mean 'runners'"):
        parallel_env({"runers": 1}, "relay_domain:RELAY")


def test_entities_pictures_and_the_state_reach_every_view():
    expected = {"observation": [1, 4], "action_mask": [1, 1, 1], "entities": [[1], [0]], "entity_mask": [1, 0]}
    expected["image"] = [[[201]] * 3] * 2
    parallel, turns, controller = parallel_env(*WALKS), aec_env(*WALKS), gymnasium_env(*WALKS)
    masked, plain = rllib_env(*WALKS, masks=True), rllib_env(*WALKS)
    for env in parallel, turns, controller, masked, plain:
        env.reset(seed=4)
    actions = dict.fromkeys(parallel.agents, 0)
    for _ in actions:
        turns.step(0)
        controlled = controller.step(0)[0]
    for seen in (
        parallel.step(actions)[0]["agent_1"],
        turns.observe("agent_1"),
        masked.step(actions)[0]["agent_1"],
        controlled,
    ):
        assert {key: value.tolist() for key, value in seen.items()} == expected
        assert seen["image"].dtype == np.uint8
    assert plain.step(actions)[0]["agent_1"] == pytest.approx([1, 4, 1, 0, 1, 0] + [201 / 255] * 6)
    for env in parallel, turns, controller, masked, plain:
        assert env.state().tolist() == [1]
        assert env.state_space.contains(env.state())


def test_continuous_actions_reach_the_simulator():
    action = np.float32([0.5, 1, -0.25])
    for make in parallel_env, rllib_env:
        env = make(*SMOOTH_WALKS)
        observations, _ = env.reset(seed=0)
        for refused in 0, [0, 0], [0, 0, 1.5], [0, 0, np.nan]:
            with pytest.raises(ValueError, match="must be 3 numbers from -1 to 1"):
                env.step(dict.fromkeys(observations, refused))
        assert env.step(dict.fromkeys(observations, action))[1] == dict.fromkeys(observations, 0.25)
    env = gymnasium_env(*SMOOTH_WALKS)
    assert env.reset(seed=0)[0]["action_parts"].tolist() == [1, 0, 1]
    assert [env.step(action)[1] for _ in range(3)] == [0, 0, 0.75]
