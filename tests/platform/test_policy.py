import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from relay_domain import RELAY, SPEC, Options

from wayside.player import find_export, load_player
from wayside.policy import NetworkPolicy
from wayside_envs.contract import Rows
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain import PETTINGZOO

pytestmark = pytest.mark.usefixtures("folder")
DOMAIN = "relay_domain:RELAY"


def random_layers(seed, widths=(3, 8, 3)):
    rng = np.random.default_rng(seed)
    return [(rng.normal(size=(m, n)), rng.normal(size=m)) for n, m in pairwise(widths)]


def export(path="export", **changes):
    NetworkPolicy(RELAY, Options(prize=2), {"shared": random_layers(0)}).save(Path(path))
    description = Path(path, "policy.json")
    description.write_text(json.dumps(json.loads(description.read_text()) | changes))


def test_the_most_likely_allowed_action_by_hand():
    layers = [(np.array([[1, 0, 0], [-1, 0, 0]]), np.zeros(2)), (np.array([[0, 0], [1, 0], [0, -1]]), [0.5, 0, 1])]
    rows = Rows.blank(4, SPEC)
    rows.observation[:, 0] = 2, 0.2, -2, 0.2  # logits: (.5, 2, 1), (.5, .2, 1), (.5, 0, -1), (.5, .2, 1)
    rows.mask[:] = True
    rows.mask[3, 2] = False
    assert NetworkPolicy(RELAY, Options(), {"shared": layers})(rows).tolist() == [1, 2, 0, 0]


def test_each_group_keeps_its_own_policy_through_an_export():
    actors = {"odd": random_layers(1), "even": random_layers(2, (3, 5, 4, 3))}
    rng = np.random.default_rng(0)
    rows = Rows.blank(200, SPEC)
    rows.observation[:], rows.group[:], rows.mask[:] = rng.normal(size=(200, 3)), rng.integers(2, size=200), True
    even, odd = (NetworkPolicy(RELAY, Options(), {"shared": actors[group]})(rows) for group in SPEC.groups)
    assert (even != odd).any()
    NetworkPolicy(RELAY, Options(), actors).save(Path("export"))
    assert sorted(path.name for path in Path("export").iterdir()) == ["policy.json", "policy.safetensors"]
    assert (load_player("export", DOMAIN).factory(None, 0)(rows) == np.where(rows.group, odd, even)).all()


def test_options_come_from_the_export_unless_changed():
    export()
    assert load_player("export", DOMAIN).options.prize == 2
    assert load_player("export", DOMAIN, ["prize=5"]).options.prize == 5


def test_a_run_gives_its_export_or_else_its_newest_whole_checkpoint():
    for name in "step-9", "step-10", ".step-12":
        export(f"run/checkpoints/{name}/policy")
    Path("run/checkpoints/step-11/policy").mkdir(parents=True)
    assert find_export(Path("run")) == Path("run/checkpoints/step-10/policy")
    assert find_export(Path("run/checkpoints/step-9")) == Path("run/checkpoints/step-9/policy")
    export("run/policy")
    for path in "run", "run/policy", "run/policy/policy.safetensors":
        assert find_export(Path(path)) == Path("run/policy")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 4, "novelty": 1}, "has format 4, and this Wayside reads up to 3"),
        ({"domain_version": 2}, "for version 2 of relay, and this is version 3"),
        ({"domain": "rail"}, "for the domain 'rail', not 'relay'"),
        ({"observation_size": 4}, "has observation_size 4, but these options need 3"),
        ({"hidden": {"shared": [9]}}, "has no 'shared.0.weight' of shape"),
        ({"hidden": None}, "policy.json: hidden: should hold keys and values"),
        ({"options": {"prise": 1}}, "prise: unknown key"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(changes, message):
    export(**changes)
    with pytest.raises(InputError, match=f"^export.*{message}"):
        load_player("export", DOMAIN)


@pytest.mark.parametrize("name", ["policy.json", "policy.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b"[]", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_file_is_named(name, damage):
    export()
    path = Path("export", name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}: damaged"):
        load_player("export", DOMAIN)


def test_weights_that_are_not_numbers_are_refused():
    NetworkPolicy(RELAY, Options(), {"shared": [(np.zeros((3, 3)), np.full(3, np.nan))]}).save(Path("export"))
    with pytest.raises(InputError, match="not finite"):
        load_player("export", DOMAIN)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"domain": "bystander:DOMAIN"}, "domain='package.module:DOMAIN'"),
        (
            {"domain": "pettingzoo", "domain_version": 1, "options": {"env": "bystander:env"}},
            "options={'env': 'bystander:env'}",
        ),
    ],
)
def test_code_that_only_the_export_names_is_not_imported(folder, monkeypatch, changes, advice):
    Path("bystander.py").write_text("")
    monkeypatch.syspath_prepend(folder)
    export(**changes)
    with pytest.raises(InputError, match=advice):
        load_player("export")
    assert "bystander" not in sys.modules


def test_a_pettingzoo_policy_loads_once_the_user_names_its_code():
    options = PETTINGZOO.options(env="zoo_games:Nim", kwargs={"sticks": 7})
    NetworkPolicy(PETTINGZOO, options, {"shared": random_layers(0, (1, 2))}).save(Path("export"))
    with pytest.raises(InputError, match=r"add options={'kwargs': {'sticks': 7}}$"):
        load_player("export", None, ["env=zoo_games:Nim"])
    assert load_player("export", None, ["env=zoo_games:Nim", 'kwargs={"sticks": 7}']).options == options
