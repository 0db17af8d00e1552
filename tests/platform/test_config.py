import pickle
import random
from pathlib import Path

import pytest
import yaml

from wayside.config import load_experiment
from wayside.document import Document, to_yaml
from wayside_envs.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")

CONFIG = """\
domain: relay_domain:RELAY
options:
  prize: 2
generator:
  gap: 4
  track: {laps: 5}
learning:
  learning_rate: 3e-4
stop: {decisions: 2e6}
curriculum:
  advance: {score: 0.9, window: 10}
  stages:
    - name: first
      scenarios: relay/pair
      advance: {decisions: 1_000}
    - name: second
      scenarios:
        - {runners: 3}
        - runners: 4
          gap: 0
          track: {horizon: 7}
"""


def load(text=CONFIG, *overrides):
    Path("c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_experiment("c.yaml", overrides)


def refusal(text=CONFIG, *overrides):
    with pytest.raises(InputError) as caught:
        load(text, *overrides)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_config_is_loaded_with_all_that_it_names():
    experiment = pickle.loads(pickle.dumps(load()))
    config = experiment.config
    assert (experiment.name, experiment.options.prize, experiment.spec.observation_size) == ("c", 2, 3)
    assert (config.learning.learning_rate, config.stop.decisions) == (0.0003, 2_000_000)
    assert config.curriculum.rule(0).model_dump() == {"score": 0.9, "window": 10, "decisions": 1000}
    assert [[source.max_agents for source in stage] for stage in experiment.stages] == [[2], [3, 4]]
    assert experiment.validation == experiment.stages[-1]


def test_common_generator_settings_lie_under_each_scenarios_own():
    experiment = load(CONFIG, "validation.scenarios={runners: 9}")
    settings = [source.settings for source in experiment.stages[1] + experiment.validation]
    assert [(s.runners, s.gap, s.track.laps, s.track.horizon) for s in settings] == [
        (3, 4, 5, 100),
        (4, 0, 5, 7),
        (9, 4, 5, 100),
    ]


def test_a_dumped_config_loads_as_the_same_experiment():
    first = load()
    second = load(yaml.safe_dump(first.config.model_dump(mode="json")))
    assert (second.config, second.stages) == (first.config, first.stages)


def test_overrides_reach_any_depth():
    experiment = load(
        CONFIG,
        "network.hidden=[8, 4]",
        "network.hidden.1=16",
        "curriculum.stages[1].scenarios.0.runners=7",
        "curriculum.stages.0.name=no #1: a=b",
        "stop.decisions=null",
        "stop.minutes=1e-1",
        "seed=010",
    )
    config = experiment.config
    assert (config.network.hidden, experiment.stages[1][0].max_agents, config.seed) == ([8, 16], 7, 10)
    assert (experiment.stage_names[0], config.stop.decisions, config.stop.minutes) == ("no #1: a=b", None, 0.1)


def test_an_override_changes_only_one_use_of_an_anchor():
    text = CONFIG.replace("- {runners: 3}", "- &a {runners: 3, gap: 2}\n        - *a\n        - {<<: *a, gap: 9}")
    stage = load(text, "generator={}", "curriculum.stages.1.scenarios.1.runners=5").stages[1]
    assert [(s.settings.runners, s.settings.gap) for s in stage[:3]] == [(3, 2), (5, 2), (3, 9)]


@pytest.mark.parametrize(
    "saved",
    [CONFIG.encode("utf-8-sig"), CONFIG.replace("\n", "\r\n"), CONFIG.encode("utf-16"), f"---\n{CONFIG}...\n"],
    ids=["BOM", "CRLF", "UTF-16", "markers"],
)
def test_a_file_as_people_save_it_gives_the_same_config(saved):
    assert load(saved).config == load().config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning:", "lerning:", "line 7: lerning: unknown key; did you mean 'learning'?"),
        ("stop:", "stpo:", "line 9: stpo: unknown key; did you mean 'stop'?"),
        (
            "  learning_rate",
            "learning_rate",
            "line 8: learning_rate: unknown key; did you mean 'learning.learning_rate'?",
        ),
        ("prize", "price", "line 3: options.price: unknown key; did you mean 'prize'?"),
        ("laps", "lapse", "line 6: generator.track.lapse: unknown key; did you mean 'laps'?"),
        ("gap: 0", "gaps: 0", "line 20: curriculum.stages.1.scenarios.1.gaps: unknown key; did you mean 'gap'?"),
        (
            "scenarios: relay",
            "scenario: relay",
            "line 14: curriculum.stages.0.scenario: unknown key; did you mean 'scenarios'?",
        ),
        (
            "relay/pair",
            "{runers: 1}",
            "line 14: curriculum.stages.0.scenarios.runers: unknown key; did you mean 'runners'?",
        ),
        ("relay/pair", "relay/pear", "line 14: curriculum.stages.0.scenarios: relay/pear: no such file"),
        ("relay/pair", "5", "line 14: curriculum.stages.0.scenarios: should be a built-in name"),
        (
            "runners: 3",
            "runners: 0",
            "line 18: curriculum.stages.1.scenarios.0.runners: should be greater than or equal to 1, not 0",
        ),
        ("gap: 4", "gap: wide", "line 5: generator.gap: should be a valid integer"),
        ("3e-4", "3,5", "line 8: learning.learning_rate: should be a valid number"),
        ("3e-4", "nan", "line 8: learning.learning_rate: should be"),
        ("2e6", "null", "line 9: stop: give decisions, env_steps or minutes"),
        ("stop: {decisions: 2e6}", "", "c.yaml: stop: is missing"),
        ("name: second\n      ", "", "line 16: curriculum.stages.1.name: is missing"),
        ("gap: 0", "runners: 0", "line 20: curriculum.stages.1.scenarios.1.runners: this key is given twice"),
        ("  prize", "\tprize", "line 3: not valid YAML"),
        ("domain: ", "domain:\xa0", "line 1 has a non-breaking space"),
        ("prize: 2", "prize: !!python/name:os.getcwd ''", "line 3: not valid YAML"),
        ("relay_domain:RELAY", "pettingzo", "line 1: domain: unknown domain 'pettingzo'; did you mean 'pettingzoo'?"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_key(old, new, message):
    found = refusal(CONFIG.replace(old, new))
    assert found.startswith("c.yaml")
    assert message in found


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("learning.epoch=3", "command line: learning.epoch: unknown key; did you mean 'epochs'?"),
        ("resorces.runners=3", "command line: resorces: unknown key; did you mean 'resources'?"),
        ("learning.learning_rate=7", "command line: learning.learning_rate: should be less than or equal to 1, not 7"),
        ("learning.batch_size=10", "minibatch_size (1000) is above batch_size (10)"),
        ("seed", "'seed' is not of the form key=value"),
        ("domain.x=1", "domain has no part 'x'"),
        ("curriculum.stages.2.name=x", "curriculum.stages has no item '2'; it is a list of 2"),
        ("network.hidden.0=4", "network.hidden has no part '0'; give its whole value"),
        ("network.hidden=[4", "command line: not valid YAML"),
        ("curriculum.stages=[]", "curriculum.stages: List should have at least 1 item"),
        ("curriculum.stages.1.scenarios=relay/pair", "line 5: generator.gap: has no effect"),
        ("generator.runners=8", "command line: generator.runners: has no effect"),
        (
            "curriculum.advance={} curriculum.stages.0.advance={}",
            "line 13: curriculum.stages.0: the stage 'first' never",
        ),
    ],
)
def test_bad_overrides(overrides, message):
    assert message in refusal(CONFIG, *overrides.split())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stop.decisions=100.000", "stop.decisions: 100.000 could mean 100 or 100000"),
        ("stop.decisions='100.000'", "stop.decisions: 100.000 could mean 100 or 100000"),
        ("network.hidden=[2.000]", "network.hidden: 2.000 could mean 2 or 2000"),
        ("generator.gap=1.000", "generator.gap: 1.000 could mean 1 or 1000"),
        ("network.hidden=[1,024]", "network.hidden: 1,024 would be read as two values"),
        ("network.hidden=[64, 8,192]", "network.hidden: 8,192 would be read as two values"),
        ("stop={decisions: 250,000}", "stop: 250,000 would be read as two values"),
        ("learning.epochs=true", "learning.epochs: should be a number, not true"),
        ("learning.gamma=True", "learning.gamma: should be a number, not true"),
        ("stop.minutes=true", "stop.minutes: should be a number, not true"),
        ("network.hidden=[8, true]", "network.hidden: should be a number, not true"),
        ("options.prize=true", "options.prize: should be a number, not true"),
    ],
)
def test_a_number_that_would_be_misread_is_refused_by_name(override, message):
    assert message in refusal(CONFIG, override)


def test_a_sweeps_layers_are_read_as_a_configs_are(tmp_path):
    def read(text):
        (tmp_path / "sweep.yaml").write_text(text)
        return Document.read(tmp_path / "sweep.yaml").data

    for text in ("set: {network.hidden: [1,536]}", "space: {network.hidden: {grid: [[64], [1,536]]}}"):
        with pytest.raises(InputError, match="1,536 would be read as two values"):
            read(text)
    assert read("space: {network.hidden.0: {grid: [8,128]}}")["space"]["network.hidden.0"]["grid"] == [8, 128]


def test_numbers_that_can_mean_only_one_thing_are_read():
    changes = ["learning.gamma=1.000", "network.hidden=[128,256]", "stop.decisions=100.0", "resources.gpu=false"]
    config = load(CONFIG, *changes).config
    assert (config.learning.gamma, config.network.hidden, config.stop.decisions) == (1, [128, 256], 100)
    assert "gamma: 1.0\n" in to_yaml(config.model_dump(mode="json"))


@pytest.mark.parametrize("key", ["curriculum.advance.score", "curriculum.stages.1.advance.score"])
def test_a_score_above_the_domains_highest_is_refused(monkeypatch, key):
    monkeypatch.setattr("relay_domain.RELAY.score_range", (0, 1))
    assert f"{key}: 95 cannot be reached, since scores of relay end at 1" in refusal(CONFIG, f"{key}=95")
    assert load(CONFIG, f"{key}=1").config.curriculum.rule(1).score == 1


def test_a_required_value_says_how_to_set_it():
    text = CONFIG.replace("gap: 4", "gap: ???").replace("prize: 2", "prize: ???")
    assert refusal(text).endswith("add to the command: options.prize=... generator.gap=...")
    assert load(text, "options.prize=1", "generator.gap=6").stages[1][0].settings.gap == 6


def test_a_folder_is_one_stage_for_each_file():
    Path("levels").mkdir()
    for name, runners in ("b", 5), ("a", 1):
        Path(f"levels/{name}.json").write_text(f'{{"runners": {runners}}}')
    experiment = load(CONFIG, "generator={}", "curriculum.stages=levels")
    assert experiment.stage_names == ["a", "b"]
    assert [source.max_agents for (source,) in experiment.stages] == [1, 5]
    assert "'a' never ends" in refusal(CONFIG, "generator={}", "curriculum.stages=levels", "curriculum.advance={}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a config"),
        ("- a", "not a config"),
        (b"domain: caf\xe9\n", "not UTF-8 text"),
        ("a: " + "[" * 600, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)), "past 100,000 values"),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=["empty", "list", "latin-1", "deep", "loop", "doubling", "large"],
)
def test_files_that_are_no_config(content, message):
    found = refusal(content)
    assert found.startswith("c.yaml")
    assert message in found


def test_a_shipped_config_is_found_by_name(monkeypatch):
    load()
    monkeypatch.setattr("wayside.config.shipped_configs", lambda: {"relay-quick": Path("c.yaml")})
    assert load_experiment("relay-quick").stage_names == ["first", "second"]
    with pytest.raises(InputError, match="did you mean 'relay-quick'"):
        load_experiment("relay-quik")


def test_the_reader_returns_what_pyyaml_wrote():
    rng = random.Random(0)

    def value(depth):
        kind = rng.randrange(3) if depth else 0
        if kind == 0:
            return rng.choice([None, True, -7, 1e-5, 2.5e20, "a: b", "12", "true", "é", ""])
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return items if kind == 1 else {f"k{index}": item for index, item in enumerate(items)}

    for _ in range(100):
        data = {"top": value(4)}
        Path("c.yaml").write_text(yaml.safe_dump(data, default_flow_style=rng.random() < 0.5))
        assert Document.read(Path("c.yaml")).data == data


def test_a_garbled_config_loads_or_is_refused_in_one_line():
    rng = random.Random(0)
    scraps = [*":-[]{}&*!?,'\" \n\t0", "<<: ", "!!int ", "!!bool ", "!!set ", "null", "1e999", "? [a]"]
    refused = 0
    for _ in range(200):
        at = rng.randrange(len("domain: relay_domain:RELAY"), len(CONFIG))
        try:
            load(CONFIG[:at] + rng.choice(scraps) + CONFIG[at + rng.randrange(6) :])
        except InputError as error:
            assert str(error).startswith("c.yaml")
            refused += 1
    assert 100 < refused < 200
