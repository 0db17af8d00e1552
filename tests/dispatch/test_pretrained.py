"""The shipped policy, on generated lines, which it was not trained on."""

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.dispatch.domain import DISPATCH


def avoidable(policy):
    domain, options, factory = load_player(policy)
    rows = evaluate(domain, options, factory, DISPATCH.sources("medium", options), range(8))
    return sum(row["avoidable"] for row in rows)


def test_pretrained_loses_less_than_the_simple_rules():
    assert avoidable("dispatch/pretrained") < 0.85 * min(avoidable("dispatch/first-come"), avoidable("dispatch/random"))
