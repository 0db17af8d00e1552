"""Each kind of network solves a task that the plain one cannot, and plays from its export as it did in training."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import toy_domains
from wayside.learning.algorithm import PPO, algorithm_config
from wayside.learning.env_runner import ArrayRunner, Request
from wayside.learning.learner import minibatches
from wayside.learning.networks.attention import SetAttention
from wayside.learning.scene_agents import SceneAgents
from wayside.player import load_player
from wayside_envs.contract import CHOOSING, ENDED, Rows, Spec
from wayside_envs.errors import InputError

KINDS = {
    "gru": ["domain=toy_domains:RECALL", "network.kind=gru", "network.sequence_length=3"],
    "attention": ["domain=toy_domains:NEIGHBOURS", "network.kind=attention"],
    "cnn": ["domain=toy_domains:SPOT", "network.kind=cnn"],
    "pixels": ["domain=toy_domains:SPOT"],
    "continuous": ["domain=toy_domains:AIM"],
    "own": ["network.class=own_code:TanhNet", "network.kwargs.width=8"],
    "own memory": ["domain=toy_domains:RECALL", "network.class=own_code:LstmNet", "policies=per_agent"],
    "gru that rates actions": ["domain=toy_domains:PRICES", "network.kind=gru", "network.critic_agents=3"],
    "transformed": ["transforms.observation=['own_code:parity', {drop: ['0']}]", "policies=per_group"],
}


def test_only_a_memory_recalls_a_sign(trained_score):
    """Batches are so small that most memories have to outlast one."""
    task = ["domain=toy_domains:RECALL", "learning={batch_size: 200, minibatch_size: 100, learning_rate: 0.01}"]
    assert trained_score(*task, "network.kind=gru", "network.width=16") > 0.95
    assert trained_score(*task) < 0.45


def test_only_attention_finds_the_nearest_neighbour(trained_score):
    assert trained_score(*KINDS["attention"], "network.width=32") > 0.9
    assert trained_score(KINDS["attention"][0]) < 0.45


def test_only_a_critic_that_attends_to_the_other_agent_can_pass_on_the_credit(trained_score):
    task = ["domain=toy_domains:WITNESS", "learning.gae_lambda=0", "stop.decisions=12000"]
    assert trained_score(*task, "network.critic_agents=4") == 1
    assert trained_score(*task) < 0.8


def test_convolutions_find_a_spot(trained_score):
    assert trained_score(*KINDS["cnn"], "learning.learning_rate=0.003", "learning.minibatch_size=100") > 0.85


def test_continuous_actions_are_learned(trained_score):
    assert trained_score(*KINDS["continuous"]) > 0.85  # Standing still earns 0.49.


def test_a_users_own_networks_learn(trained_score):
    assert trained_score("network.class=own_code:TanhNet", "domain=toy_domains:RELAY") == 1
    assert trained_score("network.class=own_code:LstmNet", "domain=toy_domains:RECALL", "stop.decisions=30000") > 0.9


def test_a_policy_for_each_agent_serves_agents_that_want_different_things(build, trained_score):
    task = ["domain=toy_domains:CONTRARY_SIGNS", "policies=per_agent", "curriculum.stages.0.scenarios.agents=3"]
    assert trained_score(*task) == 1
    rows = toy_domains.SIGNS.rows([3])
    with pytest.raises(InputError, match="a network for each of 3 agents, and the scenario has more"):
        build(*task).export()(rows)


@pytest.mark.parametrize("kind", KINDS)
def test_the_learner_computes_the_chances_that_the_runner_drew_with(experiment, kind):
    runner = ArrayRunner(config=algorithm_config(experiment(*KINDS[kind])), worker_index=0)
    state = runner.module.get_state()
    for own in state.values():
        own |= {key: 10 * array for key, array in own.items() if key.startswith("actor.") and array.ndim == 2}
    for iteration in range(3):
        name, batch = next(iter(runner.sample(request=Request(iteration, 300, np.ones(1), state)).batches.items()))
        seen = []
        for rows, more in minibatches(batch, 2, np.random.default_rng(0)):
            minibatch = {key: torch.from_numpy(column[rows]) for key, column in batch.items()} | more
            outputs = runner.module[name]._forward_train(minibatch)["action_dist_inputs"]
            if kind == "continuous":
                chances = torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
                expected = (chances.log_prob(minibatch["actions"]) * minibatch["action_mask"]).sum(dim=1)
            else:
                expected = torch.distributions.Categorical(logits=outputs).log_prob(minibatch["actions"])
            torch.testing.assert_close(minibatch["action_logp"], expected, atol=2e-3, rtol=1e-3)
            seen += rows.tolist()
        assert sorted(seen) == [*range(len(batch["actions"]))]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_resumes_and_plays_from_its_export(build, tmp_path, kind):
    original, restored = build(*KINDS[kind]), build(*KINDS[kind], "seed=1")
    original.train()
    original.save_checkpoint(tmp_path)
    restored.load_checkpoint(tmp_path)
    np.testing.assert_equal(restored.get_state()["modules"], original.get_state()["modules"])
    restored.train()

    toy = original.experiment
    player = load_player(tmp_path, toy.domain, {"code": toy.config.code})
    scenario = toy.validation[0].draw(0)
    simulator = toy.domain.simulator(1, lambda _: scenario, toy.options)
    policy, modules, memories = player.factory(simulator, 0), {}, {}
    rows = simulator.reset()
    while not rows.episodes:
        actions, seen = policy(rows), toy.architecture.prepare(rows)
        for name, members in toy.architecture.members(rows).items():
            module = modules[name] = modules.get(name) or original.get_module(name)
            for row in members[rows.status[members] == CHOOSING]:
                one = {
                    "obs" if k == "observation" else k: torch.from_numpy(v) for k, v in seen.take([row]).arrays.items()
                }
                agent = rows.agent[row]
                found = module.forward_inference(one | {"action_mask": one["mask"], "state_in": memories.get(agent)})
                outputs, memories[agent] = found["action_dist_inputs"][0], found.get("state_out")
                expected = outputs[:2].clip(-1, 1).tolist() if kind == "continuous" else outputs.argmax().item()
                assert actions[row].tolist() == pytest.approx(expected, abs=1e-5)
        rows = simulator.step(actions)


def test_a_checkpoint_opens_after_its_domain_has_gained_a_feature(build, tmp_path, monkeypatch):
    original, domain = build(*KINDS["gru"]), toy_domains.RECALL
    original.save_to_path(tmp_path / "saved")
    wider = replace(domain.sizes, observation_size=5, features=(*domain.sizes.features, "new"))
    monkeypatch.setattr(domain, "sizes", wider)
    restored = PPO.from_checkpoint(tmp_path / "saved")
    weights = restored.get_weights()
    restored.stop()
    np.testing.assert_equal(weights, original.get_weights())


def test_a_stored_policy_imports_only_the_code_that_its_user_names(build, tmp_path, monkeypatch):
    build(*KINDS["own"], *KINDS["transformed"]).export().save(tmp_path / "policy")
    monkeypatch.delitem(sys.modules, "own_code")
    for named in ([], ["code=own_code:TanhNet"]):
        with pytest.raises(InputError, match=r"runs code of its own.*own_code:TanhNet.*own_code:parity"):
            load_player(tmp_path / "policy", toy_domains.SIGNS, named)
    assert "own_code" not in sys.modules
    assert load_player(tmp_path / "policy", toy_domains.SIGNS, ["code=['own_code:TanhNet', 'own_code:parity']"]).network


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("network.kind=attention", "network: attention needs entities"),
        ("network.kind=cnn", "network: cnn needs images"),
        ("network.class=own_code:Missing", "cannot import 'own_code:Missing'"),
        ("network.class=own_code:TooFewOutputs", r"should give outputs of shape \(3, 4\) for 3 rows"),
        ("network.class=own_code:OnlyAnActor", r"network: .* shape \(3, 1\) .* It is the critic here"),
        ("network.class=cell:build.<locals>.Net", "define it at the top level"),
        ("network={class: 'own_code:TanhNet', kwargs: {depth: 2}}", "unexpected keyword argument 'depth'"),
        ("network={class: 'own_code:TanhNet', kind: gru}", "give kind or class"),
        ("network.width=32", "network.width: has no effect on mlp"),
        ("network={kind: gru, heads: 2}", "network.heads: has no effect on gru"),
        ("network.sequence_length=4", "network.sequence_length: has no effect on mlp"),
        ("network.clas=x", "did you mean 'class'"),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_the_config(experiment, change, message):
    with pytest.raises(InputError, match=message):
        experiment(change)


def test_a_model_config_that_would_change_nothing_is_refused(experiment):
    with pytest.raises(InputError, match="model_config: width: has no effect on mlp"):
        algorithm_config(experiment()).rl_module(model_config={"width": 32}).validate()


def test_a_users_network_gets_zeros_for_absent_entities(experiment):
    architecture = experiment("domain=toy_domains:NEIGHBOURS", "network.class=own_code:TanhNet").architecture
    rows = toy_domains.NEIGHBOURS.rows([0])
    rows.entities[:], rows.entities[0, 2], rows.entity_mask[0, 2] = np.nan, 1, True
    entities = architecture.prepare(rows).entities
    assert (entities.dtype, entities.sum(axis=2).tolist()) == (np.float32, [[0, 0, 4, 0, 0, 0]])


def test_a_change_of_sizes_imports_no_code_again(experiment, monkeypatch):
    config = algorithm_config(experiment(*KINDS["own"])).rl_module(model_config={"kwargs": {"width": 5}})
    monkeypatch.setitem(sys.modules, "own_code", None)
    assert ArrayRunner(config=config, worker_index=0).module["shared"].actor.layers[0].out_features == 5


def test_a_recurrent_layer_is_in_the_mode_that_cudnn_needs_for_gradients(experiment):
    actor = algorithm_config(experiment(*KINDS["gru"])).get_multi_rl_module_spec().build()["shared"].actor
    assert [type(layer) for layer in actor.modules() if layer.training] == [torch.nn.GRU]


def test_a_batch_that_cannot_fit_is_refused_before_anything_starts(build):
    with pytest.raises(InputError, match=r"learning.batch_size: 10,000,000 decisions .* need about [\d,.]+ GB"):
        build("learning={batch_size: 10000000, minibatch_size: 10000000}", "network.hidden=[8192, 8192]")


def test_attention_is_a_softmax_over_the_entities_that_are_there_and_one_empty_place():
    torch.manual_seed(0)
    attention, own, entities = SetAttention(3, 2, width=6, heads=2), torch.randn(40, 3), torch.randn(40, 5, 2)
    present = torch.rand(40, 5) < 0.4
    embedded = (attention.entity(entities) + attention.own(own)[:, None]).relu()
    scores = attention.score(embedded).masked_fill(~present[..., None], -torch.inf)
    weights = torch.cat([scores, torch.zeros(40, 1, 2)], dim=1).softmax(dim=1)[:, :5]
    expected = torch.einsum("neh,nehw->nhw", weights, embedded.unflatten(2, (2, 3))).flatten(1)
    order = torch.randperm(5)
    spoilt = entities.masked_fill(~present[..., None], torch.nan)
    torch.testing.assert_close(attention(own, spoilt[:, order], present[:, order]), expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_critic_gets_the_latest_observations_of_other_live_agents_of_its_scene(seed):
    rng, spec, live = np.random.default_rng(seed), Spec(3, 1, ("a",)), {}
    table = SceneAgents(spec, scenes=2, agents=9, most=4)
    for step in range(60):
        scenes, agents = np.divmod(np.flatnonzero(rng.random(18) < 0.25), 9)
        rows = Rows.blank(len(agents), spec)
        rows.scene[:], rows.agent[:], rows.status[:] = scenes, agents, ENDED * (rng.random(len(agents)) < 0.4)
        rows.observation[:] = np.c_[scenes, agents, np.full(len(agents), step)]
        live |= dict.fromkeys(zip(scenes, agents, strict=True), step)
        found = table.around(rows, rng)
        for scene, agent, seen, mask in zip(scenes, agents, *found.values(), strict=True):
            others = {(*key, time) for key, time in live.items() if key[0] == scene and key[1] != agent}
            given = {tuple(other[:3]) for other in seen[mask]}
            assert given <= others
            assert len(given) == mask.sum() == min(4, len(others))
        for key in zip(scenes[rows.status == ENDED], agents[rows.status == ENDED], strict=True):
            del live[key]
