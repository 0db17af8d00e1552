"""What `wayside submit` uploads."""

import os
import pickle
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import yaml

import sumo_street
from wayside.cli.main import main
from wayside.cluster import bundle
from wayside.config import load_experiment
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside_envs.errors import InputError
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.registry import load_domain, open_sources


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory is user/project, and the home is user."""
    files = {
        "project/levels/1.txt": "1",
        "project/levels/2.txt": "2",
        "project/levels/notes.md": "private",
        "project/.env": "private",
        "project/.gitignore": "*",
        "project/few/9.txt": "9",
        "a/map.txt": "3",
        "b/map.txt": "4",
        "c/5.txt": "5",
        "c/.secret": "private",
    }
    for name, text in files.items():
        (tmp_path / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "user" / name).write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path / "user" / "project")
    stages = [{"name": "few", "scenarios": ["levels", "filed-in"]}, {"name": "010", "scenarios": [{}, "~/c"]}]
    Path("filed-in").symlink_to("../c/5.txt")
    config = {
        "domain": "cluster.filed_domain:FILED",
        "generator": {"map": "../a/map.txt"},
        "stop": {"decisions": 1000},
        "curriculum": {"stages": stages, "advance": {"decisions": 10}},
        "validation": {"scenarios": "levels/2.txt"},
    }
    Path("toy.yaml").write_text(yaml.safe_dump(config))
    return tmp_path / "user" / "project"


def unpack_elsewhere(config, overrides, tmp_path):
    """Pack, delete all that the user has, and go to where a job would start."""
    command = bundle.pack(config, overrides, tmp_path / "job.zip")
    with ZipFile(tmp_path / "job.zip") as archive:
        archive.extractall(tmp_path / "job")
        contents = sorted(archive.read(name) for name in archive.namelist() if not name.endswith(".yaml"))
    os.chdir(tmp_path / "job")
    shutil.rmtree(tmp_path / "user")
    return command, contents


def test_the_upload_holds_what_the_config_reads_and_nothing_else(project, tmp_path):
    overrides = [f"validation.scenarios=[{{map: {project.parent}/b/map.txt}}]", "learning.learning_rate=3e-4"]
    expected = load_experiment("toy.yaml", overrides)
    (program, verb, config, *sent), contents = unpack_elsewhere("toy.yaml", overrides, tmp_path)

    assert (program, verb) == ("wayside", "train")
    assert contents == [b"1", b"2", b"3", b"4", b"5", b"5"]
    found = load_experiment(config, sent)
    assert (found.name, found.stage_names) == ("toy", ["few", "010"])
    assert (found.stages, found.validation) == (expected.stages, expected.validation)
    assert found.config.learning == expected.config.learning


def test_a_sweep_takes_its_base_and_the_files_of_every_value(project, tmp_path):
    sweep = {"base": "../project/toy.yaml", "space": {"generator.map": {"grid": ["../a/map.txt", "../b/map.txt"]}}}
    Path("maps.yaml").write_text(yaml.safe_dump(sweep))
    expected = [experiment.stages for experiment in check_sweep(Sweep("maps.yaml"))]
    (_, verb, config, *sent), contents = unpack_elsewhere("maps.yaml", [], tmp_path)

    assert (verb, contents) == ("sweep", [b"1", b"2", b"3", b"4", b"5", b"5"])
    assert [experiment.stages for experiment in check_sweep(Sweep(config, sent))] == expected


def test_rail_maps_and_scenarios_reach_the_job_and_then_the_runners(project, tmp_path):
    (source,) = open_sources(load_domain("rail"), {"stations": 4, "trains": 2, "networks": 1})
    write_scenario(source.draw(0), project.parent / "c" / "Line.pkl")
    shutil.copy(project.parent / "c" / "Line.pkl", project.parent / "a" / "map.pkl")
    stage = {"name": "all", "scenarios": ["../c", {"map": str(project.parent / "a" / "map.pkl"), "trains": 3}]}
    config = {"domain": "rail", "stop": {"minutes": 1}, "curriculum": {"stages": [stage]}}
    Path("rail.yaml").write_text(yaml.safe_dump(config))
    (_, _, config), contents = unpack_elsewhere("rail.yaml", [], tmp_path)

    assert len(contents) == 2
    sent_to_runners = pickle.dumps(load_experiment(config))
    shutil.rmtree(".wayside")
    saved, generated = pickle.loads(sent_to_runners).stages[0]
    assert (saved.name, saved.draw(1).agent_count, generated.draw(1).agent_count) == ("Line", 2, 3)


@pytest.mark.parametrize("scenarios", ["town/street.sumocfg", "town"])
def test_a_sumo_config_takes_the_files_that_it_names(project, tmp_path, scenarios):
    contents = {
        "../../maps/the.net.xml": sumo_street.network(),
        "more/all.xml": '<additional><include href="types.xml"/></additional>',
        "more/types.xml": '<additional><vType id="van"/></additional>',
    }
    (project / "town").mkdir()
    sumo_street.write(project / "town", contents, net_file="../../maps/the.net.xml", additional_files="more/all.xml")
    config = {"domain": "signals", "stop": {"minutes": 1}, "curriculum": {"stages": scenarios}}
    Path("town.yaml").write_text(yaml.safe_dump(config))
    (_, _, config), contents = unpack_elsewhere("town.yaml", [], tmp_path)

    assert len(contents) == 5
    assert len(load_experiment(config).stages[0][0].draw(0).vehicles) == 90


def test_one_cargo_table_takes_the_others_beside_it(project, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "cargo" / "rhine", "../rhine")
    Path("../rhine/prices.csv").write_text("private")
    Path("freight.yaml").write_text("{domain: cargo, stop: {minutes: 1}, curriculum: {stages: ~/rhine/shipments.csv}}")
    (_, _, config), contents = unpack_elsewhere("freight.yaml", [], tmp_path)

    assert len(contents) == 3
    assert load_experiment(config).stage_names == ["rhine"]


def test_an_upload_past_the_limit_names_the_file(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 10)
    with pytest.raises(InputError, match=r"1\.txt: takes the upload past"):
        bundle.pack("toy.yaml", [], tmp_path / "job.zip")


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("seeed=1", "did you mean 'seed'"),
        ("--resume", "needs --out"),
        ("--out=nothing://key:hu/sh@bucket/run", "holds a secret"),
        ("--out=nothing://bucket/run?region=x&Access_Token=hush", "holds a secret"),
        ("--out=nothing://bucket/a:b@c?region=x", "is not the URL of a Ray dashboard"),
    ],
)
def test_a_mistake_is_found_before_the_address_is_looked_at(project, capsys, argument, cause):
    assert main(["submit", "toy.yaml", argument, "--address", "none"]) == 2
    assert cause in capsys.readouterr().err


def test_the_policy_to_start_from_travels_without_the_rest_of_its_run(project, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "run-1", "../earlier")
    Path("tune.yaml").write_text("{domain: rail, stop: {minutes: 1}, curriculum: {stages: rail/small}}")
    expected = load_experiment("tune.yaml", ["start_from=~/earlier"]).start.actors
    command, contents = unpack_elsewhere("tune.yaml", ["start_from=~/earlier"], tmp_path)
    assert len(contents) == 2
    np.testing.assert_equal(load_experiment(command[2], command[3:]).start.actors, expected)
