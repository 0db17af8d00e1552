import numpy as np
import pytest

from wayside.learning.advantages import estimate_advantages
from wayside_envs.contract import CHOOSING, CUT_OFF, ENDED, Rows, Spec


def estimate(table, gamma=0.5, gae_lambda=0.5):
    """Each line is scene, agent, status, reward, elapsed, value."""
    rows = Rows.blank(len(table), Spec(1, 1, ("a",)))
    rows.scene[:], rows.agent[:], rows.status[:], rows.reward[:], rows.elapsed[:], values = np.transpose(table)
    advantages, closed = estimate_advantages(rows, values.astype(np.float32), gamma, gae_lambda)
    return [float(advantage) if known else None for advantage, known in zip(advantages, closed, strict=True)]


def test_an_agent_that_ends_has_no_future():
    table = [(0, 0, CHOOSING, 100, 0, 2), (0, 0, CHOOSING, 1, 1, 4), (0, 0, ENDED, 10, 1, 50)]
    # Second: 10 - 4. First: 1 + 0.5 * 4 - 2, plus 0.5 * 0.5 * 6. The 100 came before any decision.
    assert estimate(table) == [2.5, 6, None]


def test_an_agent_that_is_cut_off_keeps_its_last_value():
    table = [(0, 0, CHOOSING, 0, 0, 2), (0, 0, CHOOSING, 1, 1, 4), (0, 0, CUT_OFF, 10, 1, 50)]
    # Second: 10 + 0.5 * 50 - 4. First: 1 + 0.25 * 31.
    assert estimate(table) == [8.75, 31, None]


def test_an_open_decision_lends_its_value_and_is_not_counted():
    table = [(0, 0, CHOOSING, 0, 0, 2), (0, 0, CHOOSING, 1, 1, 4), (0, 0, CHOOSING, 10, 1, 50)]
    assert estimate(table) == [8.75, 31, None]


def test_the_discount_follows_simulated_time():
    table = [(0, 0, CHOOSING, 0, 7, 1), (0, 0, CHOOSING, 2, 3, 16), (0, 0, CUT_OFF, 0, 0, 48)]
    # Second: no time passes, so 48 - 16. First: 2 + 16 / 8 - 1, plus 0.5 * 32 / 8.
    assert estimate(table) == [5, 32, None]


def test_agents_scenes_and_episodes_do_not_mix():
    table = [
        (0, 1, CHOOSING, 0, 0, 1),  # 3 + 0.25 * 8 - 1, plus 0.25 * 0.5 * -4
        (1, 0, CHOOSING, 0, 0, 2),  # 5 - 2
        (0, 0, ENDED, 9, 1, 7),  # never had a choice
        (1, 0, ENDED, 5, 1, 7),
        (0, 1, CHOOSING, 3, 2, 8),  # 1 + 0.5 * 6 - 8
        (1, 0, CHOOSING, 70, 0, 3),  # the scene's next episode, still open
        (0, 1, CUT_OFF, 1, 1, 6),
        (0, 1, CHOOSING, 70, 0, 5),  # 2 - 5
        (0, 1, ENDED, 2, 4, 7),
    ]
    assert estimate(table) == [3.5, 3, None, None, -4, None, None, -3, None]


@pytest.mark.parametrize("seed", range(10))
def test_with_lambda_one_the_target_is_the_discounted_return(seed):
    rng = np.random.default_rng(seed)
    statuses = rng.choice([CHOOSING, ENDED, CUT_OFF], 200, p=[0.8, 0.1, 0.1])
    table = [(*rng.integers(3, size=2), status, rng.normal(), 3 * rng.random(), rng.normal()) for status in statuses]
    for index, advantage in enumerate(estimate(table, gamma=0.9, gae_lambda=1)):
        later = [line for line in table[index + 1 :] if line[:2] == table[index][:2]]
        assert (advantage is not None) == (statuses[index] == CHOOSING and bool(later))
        if advantage is not None:
            total, discount = 0, 1
            for _, _, status, reward, elapsed, value in later:
                total, discount = total + discount * reward, discount * 0.9**elapsed
                bootstrap = 0 if status == ENDED else discount * value
                if status != CHOOSING:
                    break
            assert advantage + table[index][-1] == pytest.approx(total + bootstrap, abs=1e-4)
