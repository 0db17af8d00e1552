"""Each command's inputs and outputs on a real S3 server."""

import json
from pathlib import Path

import pytest

import wayside
from compare.fares import FARES, NAME, save_policy
from compare.test_acting_and_export import write_note
from object_store import ObjectStore, s3_server, sealed
from wayside.cli.main import main
from wayside.config import load_experiment
from wayside.judging.matches import play_all
from wayside.storage import outputs
from wayside.storage.paths import locate, staging
from wayside.storage.run_description import describe
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.registry import load_domain, open_sources


def succeeds(*words):
    assert main([*words]) == 0


@sealed
def test_all_commands_read_and_write_uris_and_leave_nothing_here(monkeypatch, capsys):
    monkeypatch.setattr(type(FARES), "exporter", f"{write_note.__module__}:write_note")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "platform")
    config = {"domain": NAME, "stop": {"decisions": 9}, "curriculum": {"stages": [{"name": "a", "scenarios": {}}]}}
    with s3_server() as s3, staging() as folder:
        describe(locate(folder), load_experiment(config), None)
        for place in ("policy", "checkpoints/7/policy"):
            save_policy(folder / place, tax=2)
        locate(s3.uri("run")).upload(folder)
        s3.put("trips/solo.json", b"1")
        run, trips, domain = s3.uri("run"), s3.uri("trips"), f"--domain={NAME}"

        succeeds("evaluate", domain, run, trips, "--json", s3.uri("e.json"), "--pareto", s3.uri("front.html"))
        succeeds("compare", domain, run, trips, "--checkpoints", "--json", s3.uri("c.json"), "--csv", s3.uri("c.csv"))
        succeeds("report", domain, run, "--on", s3.uri("trips/solo.json"), "--episodes", "1")
        succeeds("export", domain, s3.uri("run/policy/policy.json"), s3.uri("exported"))
        succeeds(
            "evaluate", "--domain=relay_domain:RELAY", "relay/fastest", "relay/pair", "--save-actions", s3.uri("a")
        )
        succeeds("replay", "logiflow/pull", "logiflow/easy", "--out", s3.uri("film.gif"))
        succeeds("bench", "logiflow", "--simulator", "--seconds", "0.01", "--json", s3.uri("bench.json"))
        objects = s3.objects()
        assert json.loads(objects["e.json"])["episodes"][0].items() >= {"scenario": "solo", "score": -5}.items()
        assert json.loads(objects["c.json"])["policies"][0]["policy"] == "s3://bucket/run/checkpoints/7"
        assert objects["c.csv"].startswith(b"policy,against")
        assert (b"Pareto front" in objects["front.html"], b"score on solo" in objects["run/report.html"]) == (
            True,
            True,
        )
        assert json.loads(objects["exported/note.json"]) == ["likeliest", 2]
        assert len(json.loads(objects["a/relay_pair.log"])) == 6
        assert (objects["film.gif"][:3], json.loads(objects["bench.json"])["domain"]) == (b"GIF", "logiflow")

        capsys.readouterr()
        monkeypatch.setattr(type(FARES), "simulator", None)
        for out, cause in {
            s3.uri("run/policy/policy.json"): "is among the inputs",
            s3.uri("trips/solo.json"): "is among the inputs",
            s3.uri("exported"): "it is a folder",
            s3.uri("e.json").replace("bucket", "missing"): "cannot be written",
        }.items():
            assert main(["evaluate", domain, run, trips, "--json", out]) == 2
            assert cause in capsys.readouterr().err
        assert s3.objects() == objects
        s3.put("run/policy/policy.json", b"{")
        with pytest.raises(wayside.InputError, match=r"^s3://bucket/run/policy/policy\.json: damaged"):
            wayside.load_policy(run, domain=FARES)
    assert not [*Path().iterdir()]


def test_a_uri_that_has_lost_a_slash_is_never_taken_for_a_folder(capsys):
    assert main(["evaluate", f"--domain={NAME}", "fares/cab", "fares/pair", "--json", "s3:/bucket/e.json"]) == 2
    with pytest.raises(wayside.InputError, match="needs two slashes"):
        wayside.evaluate_policy("fares/cab", "fares/pair", domain=FARES, save_actions=Path("s3://bucket/actions"))
    assert not [*Path().iterdir()]


@pytest.fixture
def stored_line(monkeypatch):
    """A rail scenario in a store in memory."""
    (source,) = open_sources(load_domain("rail"), {"stations": 4, "trains": 2, "networks": 1, "malfunction_rate": 0.1})
    write_scenario(source.draw(0), Path("line.pkl"))
    monkeypatch.setattr(ObjectStore, "objects", {"set/line.pkl": Path("line.pkl").read_bytes()})
    return "fsspec+objects://set/line.pkl"


def test_saved_actions_never_replace_a_stored_scenario(stored_line):
    def save(scenario):
        wayside.evaluate_policy("rail/greedy", scenario, save_actions="fsspec+objects://set", workers=1)

    original = dict(ObjectStore.objects)
    (other,) = open_sources(load_domain("rail"), {"stations": 5, "trains": 3, "networks": 1})
    write_scenario(other.draw(0), Path("line.pkl"))
    with pytest.raises(wayside.InputError, match="would replace this file"):
        save("line.pkl")
    assert ObjectStore.objects == original
    save(stored_line)
    assert ObjectStore.objects.keys() == {"set/line.pkl", "set/line.npy", "set/line.times.csv"}
    assert ObjectStore.objects["set/line.pkl"] == original["set/line.pkl"]


def test_a_generators_map_may_be_a_uri(stored_line):
    here, there = (
        wayside.evaluate_policy("rail/greedy", {"map": place, "trains": 2}, workers=1).episodes
        for place in ("line.pkl", stored_line)
    )
    assert here == there


@sealed
def test_an_output_waits_out_an_outage(monkeypatch):
    def play_until_the_store_is_down(*arguments, **settings):
        s3.fault = "drop"
        return play_all(*arguments, **settings)

    def come_back(message):
        warnings.append(message)
        s3.fault = None

    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "platform")
    monkeypatch.setattr("wayside.evaluate.play_all", play_until_the_store_is_down)
    monkeypatch.setattr(outputs.logger, "warning", come_back)
    with s3_server() as s3:
        warnings = []
        for flag, name in [("--json", "e.json"), ("--save-actions", "a")]:
            succeeds("evaluate", "--domain=relay_domain:RELAY", "relay/fastest", "relay/pair", flag, s3.uri(name))
        assert ["is tried for 600 seconds" in warning for warning in warnings] == [True, True]
        assert json.loads(s3.objects()["e.json"])["summary"]["episodes"] == 1
        assert len(json.loads(s3.objects()["a/relay_pair.log"])) == 6
