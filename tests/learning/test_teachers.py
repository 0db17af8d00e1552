import numpy as np
import pytest

from iterations import report_of
from wayside.config import load_experiment
from wayside.config.schema import Teacher
from wayside.learning.advantages import against_group
from wayside.learning.algorithm import algorithm_config
from wayside.learning.env_runner import ArrayRunner, Request
from wayside_envs.contract import CHOOSING, ENDED, Rows, Spec
from wayside_envs.errors import InputError

LOCK, WINDFALL = "domain=toy_domains:LOCK", "domain=toy_domains:WINDFALL"


def fragment_of(experiment, decisions=2000, teacher_share=None):
    runner = ArrayRunner(config=algorithm_config(experiment), worker_index=0)
    return runner.sample(request=Request(0, decisions, np.ones(1), runner.module.get_state(), teacher_share))


def test_a_warm_start_opens_a_lock_that_ppo_never_does(trained_score):
    ends = "[[0.5, 1], [0.5, 0]]"
    teacher = f"teacher={{policy: lock/reader, acts: {ends}, imitation: {ends}, ppo: [[0.5, 0], [0.5, 1]]}}"
    assert trained_score(LOCK, teacher) == 1
    assert trained_score(LOCK) < 0.1


def test_dagger_gets_labels_for_states_that_the_teacher_never_meets(experiment, trained_score):
    toy = experiment(LOCK, "teacher.policy=lock/reader")
    shown, mixed, own = (fragment_of(toy, teacher_share=share).batches["shared"] for share in (1, 0.25, 0))
    for batch in (shown, mixed, own):
        assert batch["labelled"].all()
        assert (batch["labels"] == batch["obs"][:, :4].argmax(axis=1)).all()
        assert (batch["actions"] == batch["labels"])[~batch["own_choice"]].all()
    assert [batch["own_choice"].mean() for batch in (shown, mixed, own)] == pytest.approx([0, 0.75, 1], abs=0.03)
    assert shown["obs"][:, 4].mean() == 0 < 0.5 < own["obs"][:, 4].mean()
    assert trained_score(LOCK, "teacher={policy: lock/reader, ppo: 0}") == 1


def test_a_trained_policy_teaches_another_kind_of_network(build, trained_score, tmp_path):
    teacher = build("domain=toy_domains:RELAY", "network.class=own_code:TanhNet")
    while not teacher.train()["done"]:
        pass
    teacher.export().save(tmp_path / "teacher")
    student = ["domain=toy_domains:RELAY", "network.kind=gru", "teacher.ppo=0", f"teacher.policy={tmp_path}/teacher"]
    with pytest.raises(InputError, match=r"runs the code own_code:TanhNet; .* teacher\.code"):
        build(*student)
    assert trained_score(*student, "teacher.code=['own_code:TanhNet']", "stop.decisions=8000") == 1


def test_a_users_function_teaches_but_never_a_masked_action(experiment):
    teacher = "teacher.policy=own_code:sign_reader"
    batch = fragment_of(experiment(LOCK, teacher), teacher_share=0).batches["shared"]
    assert (batch["labels"] == batch["obs"][:, :4].argmax(axis=1)).all()
    with pytest.raises(InputError, match=r"teacher.policy: it chose \d, where it should give allowed actions"):
        raise fragment_of(experiment(teacher), teacher_share=0)


def test_episodes_that_share_their_chance_learn_where_noise_drowns_the_reward(trained_score):
    assert trained_score(WINDFALL, "learning.group_size=4", "learning.baseline=group") == 1
    assert trained_score(WINDFALL) < 0.8


def test_the_best_episodes_of_each_group_teach(experiment, trained_score):
    labelling = [WINDFALL, "learning.group_size=4", "teacher={policy: self, ppo: 0}"]
    batch = fragment_of(experiment(*labelling)).batches["shared"]
    right = batch["actions"] == batch["obs"][:, :4].argmax(axis=1)
    assert len(right) % (4 * 12 * 2) == 0
    assert 0.2 < batch["labelled"].mean() < 0.5
    assert right[batch["labelled"]].mean() > right[~batch["labelled"]].mean() + 0.05
    assert trained_score(*labelling) == 1


def test_a_group_baseline_by_hand():
    # Scene, agent, status, return, group.
    table = [
        (0, 0, CHOOSING, 10, 7),  # less (4 + 1) / 2
        (1, 0, CHOOSING, 4, 7),
        (2, 0, CHOOSING, 1, 7),
        (0, 0, CHOOSING, 6, 7),  # less (2 + 0) / 2, since the third has ended
        (1, 0, CHOOSING, 2, 7),
        (2, 0, ENDED, 0, 7),
        (2, 0, CHOOSING, 50, 8),  # The scene's next episode is of another group.
        (0, 1, CHOOSING, 3, 7),  # Another agent.
    ]
    rows = Rows.blank(len(table), Spec(1, 1, ("a",)))
    rows.scene[:], rows.agent[:], rows.status[:], returns, groups = np.transpose(table)
    assert against_group(rows, returns, groups, 3)[rows.status == CHOOSING].tolist() == [7.5, -1.5, -6, 5, -1, 50, 3]


def test_the_teacher_follows_its_schedule_and_is_not_asked_once_its_part_is_over(build):
    algorithm = build(LOCK, "teacher={policy: lock/reader, imitation: [[0, 2], [0.1, 0]], ppo: [[0, 0], [1, 1]]}")
    algorithm.decisions = 1000
    learning = report_of(algorithm).learning
    assert (learning["imitation_weight"], learning["ppo_weight"]) == pytest.approx((1, 0.05))
    assert learning["imitation_loss"] > 1
    algorithm.decisions = 2000
    assert [report_of(algorithm).learning["imitation_loss"] for _ in range(2)][1] == 0
    assert Teacher(policy="later", imitation=[[0.5, 0], [0.6, 1], [0.7, 0]]).has_part_left(0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["teacher.policy=lock/raeder"], "teacher.policy: lock/raeder: .* did you mean 'lock/reader'"),
        (["teacher.policy=lock/llm"], "a language model plays one episode"),
        (["teacher.policy=toy_domains:LOCK"], "should be a function"),
        (["teacher.policy=self"], "set learning.group_size"),
        (["teacher={policy: self, acts: 1}", "learning.group_size=2"], "teacher.acts: has no effect"),
        (["teacher={policy: lock/reader, acts: [[0.5, 1], [0.2, 0]]}"], "teacher.acts: the shares .* should rise"),
        (["learning.baseline=group"], "needs a group_size above 1"),
    ],
)
def test_a_teacher_that_cannot_work_is_refused(experiment, changes, message):
    with pytest.raises(InputError, match=message):
        experiment(LOCK, *changes)


@pytest.mark.parametrize(("config", "rule"), [("rail-quick", "rail/planner"), ("logiflow", "logiflow/pull")])
def test_a_rule_that_steers_the_simulator_is_no_teacher(config, rule):
    with pytest.raises(InputError, match=f"{rule}: changes the simulator itself"):
        load_experiment(config, [f"teacher.policy={rule}"])
