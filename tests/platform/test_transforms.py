"""What a policy reads and earns: transforms, and features that are found by name."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import own_code
from toy_domains import AIM, Prices
from wayside.config import load_experiment
from wayside.policy import NetworkPolicy
from wayside.policy.architecture import Architecture
from wayside.policy.transforms import Transforms, reward_of
from wayside_envs.contract import Rows, Spec
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain import PETTINGZOO

SPEC = Spec(6, 1, ("a", "b"), action_features=2, features=("lane", "speed"), action_feature_names=("cost", "time"))
GROWN = replace(SPEC, observation_size=9, action_features=3)
GROWN = replace(GROWN, features=("new", "speed", "lane"), action_feature_names=("time", "risk", "cost"))


def domain_with(spec, version_1_spec=None):
    domain = Prices()
    domain.sizes, domain.version_1_spec = spec, version_1_spec
    return domain


def rows_of(spec, observation):
    rows = Rows.blank(len(observation), spec)
    rows.agent[:], rows.observation[:], rows.mask[:] = range(len(observation)), observation, True
    return rows


@pytest.mark.parametrize(
    ("transforms", "features", "expected"),
    [
        ([{"drop": ["lane", "action.time"]}], ("speed",), [[5, 1, 3], [-7, 5, 7]]),
        ([{"keep": "speed"}, {"clip": 6}], ("speed",), [[5], [-6]]),
        ([{"scale": {"action.cost": 10}}], ("lane", "speed"), [[1, 5, 10, 2, 30, 4], [0, -7, 50, 6, 70, 8]]),
        ([{"keep": ["lane"]}, {"one_hot": {"lane": 2}}], ("lane=0", "lane=1"), [[0, 1], [1, 0]]),
        ([{"keep": []}, {"agent_id": 2}], ("is_agent_0", "is_agent_1"), [[1, 0], [0, 1]]),
        ([{"keep": []}, {"own_code:parity": {"weight": 3}}], ("is_odd",), [[0], [3]]),
    ],
)
def test_observations_by_hand(transforms, features, expected):
    architecture = Architecture(SPEC, transforms=Transforms(observation=transforms))
    rows = rows_of(SPEC, [[1, 5, 1, 2, 3, 4], [0, -7, 5, 6, 7, 8]])
    assert architecture.prepare(rows).observation.tolist() == expected
    assert (architecture.spec.features, architecture.spec.observation_size) == (features, len(expected[0]))
    assert architecture.prepare(rows.take(slice(0))).observation.shape == (0, len(expected[0]))


def test_rewards_by_hand():
    rows = Rows.blank(3, AIM.sizes)
    rows.scene[:], rows.reward_parts[:] = (0, 0, 4), [[1, -2], [1, -6], [1, -1]]
    assert reward_of([{"scale": {"distance": 2}}], AIM.sizes)(rows).tolist() == [-3, -11, -1]
    assert reward_of([{"drop": "base"}, {"share": 0.5}], AIM.sizes)(rows).tolist() == [-3, -5, -1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "reward=[{scale: {distanse: 2}}]",
            "transforms.reward: scale: there is no 'distanse'; did you mean 'distance'",
        ),
        ("reward=[{share: 2}]", "share: the weight should be from 0 to 1"),
        ("reward=[scael]", "'scael' is no transform.* did you mean 'scale'"),
        ("observation=[{clip: 1, drop: x}]", "transforms.observation.0: should hold one transform"),
        ("observation=[{keep: []}]", "the transforms leave no feature"),
        ("observation=['own_code:missing']", "cannot import 'own_code:missing'"),
        ("observation=['operator:is_']", "should return a dict of arrays"),
    ],
)
def test_a_transform_that_cannot_work_is_refused_with_the_config(change, message):
    config = {"domain": AIM, "stop": {"decisions": 1}, "curriculum": {"stages": "aim/small"}}
    with pytest.raises(InputError, match=message):
        load_experiment(config, [f"transforms.{change}"])


@pytest.mark.parametrize("stored_format", [2, 3])
def test_a_stored_policy_reads_its_own_features_after_the_domain_has_added_some(tmp_path, stored_format):
    rng, before = np.random.default_rng(0), domain_with(SPEC)
    layers = [(rng.normal(size=(8, 4)), rng.normal(size=8)), (rng.normal(size=(1, 8)), rng.normal(size=1))]
    policy = NetworkPolicy(before, before.options(), {"shared": layers})
    policy.save(tmp_path)
    if stored_format == 2:
        as_format_2(tmp_path)
    grown = rng.normal(size=(100, 9))
    expected = policy(rows_of(SPEC, grown[:, [2, 1, 5, 3, 8, 6]]))
    assert 10 < expected.sum() < 90
    after = domain_with(GROWN, version_1_spec=SPEC)
    assert NetworkPolicy.load(tmp_path, after, after.options())(rows_of(GROWN, grown)).tolist() == expected.tolist()
    with pytest.raises(InputError, match="reads the feature 'lane', which these options do not give"):
        lacking = domain_with(replace(GROWN, features=("new", "speed", "other")), SPEC)
        NetworkPolicy.load(tmp_path, lacking, after.options())


def test_a_policy_of_format_2_reads_a_picture_as_the_plain_numbers_that_it_knew(tmp_path):
    rng, options = np.random.default_rng(0), PETTINGZOO.options(env="own_code:Camera")
    weight, env = rng.normal(size=(4, 5 * 6 * 3 + 2)), own_code.Camera()
    NetworkPolicy(PETTINGZOO, options, {"shared": [(weight - weight.mean(axis=1)[:, None], np.zeros(4))]}).save(
        tmp_path
    )
    as_format_2(tmp_path, observation_size=weight.shape[1])
    policy = NetworkPolicy.load(tmp_path, PETTINGZOO, options)
    policy.save(tmp_path)
    (source,) = PETTINGZOO.sources("default", options)
    for own in (policy, NetworkPolicy.load(tmp_path, PETTINGZOO, options)):
        for seed in range(20):
            flat = spaces.flatten(env.observation_space, env.reset(seed=seed)[0])
            expected = (policy.actors["shared"]["0.weight"] @ flat).argmax()
            assert own(PETTINGZOO.referee(source.draw(seed), options).reset()).tolist() == [expected]


def as_format_2(folder, **changes):
    stored = json.loads((folder / "policy.json").read_text()) | {"format": 2, **changes}
    keys = "format domain domain_version options observation_size actions groups action_features hidden weights_sha256"
    (folder / "policy.json").write_text(json.dumps({key: stored[key] for key in keys.split()}))
