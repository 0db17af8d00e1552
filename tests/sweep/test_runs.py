"""Whole sweeps on Ray. Each new process costs an import of RLlib, so each sweep answers several questions."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from curves import curves
from sweep_domains import BROKEN, CRASHING
from wayside.cli.main import main
from wayside.config import load_experiment
from wayside.evaluate import evaluate, summarize
from wayside.player import load_player
from wayside.policy.description import Description
from wayside.storage.checkpoint_state import read_state
from wayside.storage.lock import is_unused
from wayside.storage.paths import locate
from wayside.storage.validation_record import FIRST_SEED
from wayside.sweep.config import Sweep
from wayside.sweep.folder import SWEEP_FILE
from wayside.sweep.run import run_sweep
from wayside.training.loop import train
from wayside_envs.errors import InputError
from wayside_envs.registry import open_sources

TESTS = Path(__file__).parents[1]
RATE, AGENTS = "learning.learning_rate", "curriculum.stages.0.scenarios.agents"
OUT = Path("out")


def ranking():
    return json.loads((OUT / "results.json").read_text())["ranking"]


def hyperparameters(trial):
    (file,) = (trial / "tensorboard").glob("*.hparams")
    (event,) = LegacyEventFileLoader(str(file)).Load()
    start = parse_session_start_info_plugin_data(event.summary.value[0].metadata.plugin_data.content)
    return {name: value.number_value or value.string_value or 0 for name, value in start.hparams.items()}


def newest_weights(run):
    return (max((run / "checkpoints").iterdir()) / "policy" / "policy.safetensors").read_bytes()


def test_the_setting_that_learns_wins_and_asha_stops_the_one_that_does_not(sweep_file, ray_running, capsys):
    learning = "{batch_size: 1000, minibatch_size: 250, final_learning_rate: 0, learning_rate: %s}"
    sweep_file(
        "set: {domain: 'sweep_domains:MOODY'}",
        "space:",
        f"  {AGENTS}: {{grid: [12, {BROKEN}]}}",
        f"  learning: {{grid: {{quick: {learning % 0.01}, '[/frozen]': {learning % 1e-9}}}}}",
        "seeds: [4, 5]",
        "scheduler: asha",
    )
    assert main(["sweep", "s.yaml", "parallel=1", "--out", "out"]) == 0

    quick, frozen, *broken = ranking()
    assert (quick["labels"], quick["status"], quick["score"]) == ({AGENTS: 12, "learning": "quick"}, "finished", 1)
    assert quick["values"]["learning"]["learning_rate"] == 0.01
    assert [trial["seed"] for trial in quick["trials"]] == [4, 5]
    assert (frozen["status"], frozen["rounds"]) == ("stopped", 1)
    assert frozen["score_interval"][0] < frozen["score"] < 0.7
    assert [trial["decisions"] < 3500 for trial in frozen["trials"]] == [True, True]
    assert [trial["error"] for group in broken for trial in group["trials"]] == ["ValueError: unlucky"] * 4
    assert "in play" in (OUT / "trials/005/error.txt").read_text()
    printed = capsys.readouterr().out
    assert all(text in printed for text in ["[/frozen]", "stopped after round 1", "failed", "Baselines: moody/random"])
    assert "lost its process" not in printed

    for trial in (quick["trials"][0], frozen["trials"][1]):
        command = ["evaluate", str(OUT / trial["folder"]), "moody/small", "--domain", "sweep_domains:MOODY"]
        assert main([*command, "--json", "played.json", "--episodes", "20"]) == 0
        assert (json.loads(Path("played.json").read_text())["summary"]["score"] == 1) == (trial["score"] == 1)

    again = train(load_experiment(OUT / "best.yaml"), "again").folder
    assert newest_weights(again) == newest_weights(OUT / "trials/001")
    assert curves(OUT / "trials/001").keys() - {"_hparams_/session_start_info"} == curves(again).keys()
    assert hyperparameters(OUT / "trials/003") == {AGENTS: 12, "learning": "[/frozen]", "seed": 4}

    assert main(["report", str(OUT / "trials/001"), "--domain", "sweep_domains:MOODY", "--out", "page.html"]) == 0
    assert "was not played" not in Path("page.html").read_text()

    # Alone, the trial that is tried again would be the best that ASHA has seen.
    shutil.rmtree(OUT / "trials/003")
    assert main(["sweep", "s.yaml", "parallel=1", "--out", "out", "--resume"]) == 0
    assert ranking()[0] == quick
    assert [(trial["status"], trial["rounds"]) for trial in ranking()[1]["trials"]] == [
        (trial["status"], trial["rounds"]) for trial in frozen["trials"]
    ]

    assert main(["sweep", "s.yaml", "--out", "out"]) == 2
    assert main(["sweep", "s.yaml", "rounds=8", "--out", "out", "--resume"]) == 2
    errors = capsys.readouterr().err
    assert "never overwrites" in errors
    assert "rounds was 4 and is now 8" in errors


def test_pbt_copies_the_better_trial_and_trains_it_with_mutated_values(sweep_file, ray_running, tmp_path, capsys):
    """It also meets two faults: the trials for which the others wait fail, and in round 2 a process dies."""
    stages = [{"name": "a", "scenarios": {"agents": 12}}, {"name": "b", "scenarios": {"agents": CRASHING}}]
    fixed = {
        "domain": "sweep_domains:MOODY",
        "options.crash_marker": str(tmp_path / "crashed"),
        "curriculum": {"stages": stages, "advance": {"decisions": 6000}},
        "learning.entropy": 0,
    }
    sweep_file(
        f"set: {json.dumps(fixed)}",
        "space:",
        f"  {AGENTS}: {{grid: [12, {BROKEN}]}}",
        f"  {RATE}: {{grid: [1e-9, 0.01]}}",
        "  learning.final_entropy: {uniform: [0.001, 0.1]}",
        "scheduler: pbt",
    )
    assert main(["sweep", "s.yaml", "rounds=2", "parallel=1", "search_seed=4", "--out", "out"]) == 0

    entries = {entry["trials"][0]["folder"]: entry for entry in ranking()}
    worse, better, *broken = (entries[name] for name in sorted(entries))
    assert [entry["status"] for entry in (worse, better, *broken)] == ["finished", "finished", "failed", "failed"]
    printed = capsys.readouterr().out
    assert printed.count("lost its process") == 1
    (trial,) = worse["trials"]
    assert trial["copied"] == [{"after_round": 1, "trial": "002", "values": worse["labels"]}]
    assert trial["rounds"][0] == better["trials"][0]["rounds"][0]
    assert float(re.search(r"Trial 001 round 1 of 2: (\S+)", printed)[1]) < 0.7 < trial["rounds"][1]["score"]
    assert better["trials"][0]["copied"] == []

    # Too low a rate to learn with, so the score shows that the weights were copied.
    assert worse["values"][RATE] == 1e-9
    entropy = worse["values"]["learning.final_entropy"]
    assert entropy != better["values"]["learning.final_entropy"]
    logged = curves(OUT / "trials/001")
    progress = 1 - logged["learning/learning_rate"][-1][1] / 1e-9
    assert 0.5 < progress < 1
    assert logged["learning/entropy_weight"][-1][1] == pytest.approx(progress * entropy, rel=1e-4)
    assert load_experiment(OUT / "trials/001/config.yaml").config.learning.final_entropy == entropy


def stored_progress():
    return {file.parent.name: json.loads(file.read_text()) for file in sorted(OUT.glob("trials/[0-9]*/trial.json"))}


def kill_between_two_checkpoints(process):
    """Once one trial has finished and another is under way."""
    deadline = time.monotonic() + 300
    try:
        while time.monotonic() < deadline and process.poll() is None:
            process.suspend()
            if {progress["status"] for progress in stored_progress().values()} == {"finished", "unfinished"}:
                return
            process.resume()
            time.sleep(0.1)
        pytest.fail("the sweep never got there")
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def test_a_killed_optuna_sweep_resumes_where_it_was(sweep_file, ray_running, tmp_path, capfd):
    sweep_file(
        "set: {stop: {minutes: 0.03}}",
        f"space: {{{RATE}: {{log_uniform: [1e-4, 1e-2]}}}}",
        "search: optuna",
        "samples: 4",
        "parallel: 1",
    )
    (home := tmp_path / "home").mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "TUNE_"))}
    variables |= {"HOME": str(home), "PYTHONPATH": str(TESTS)}
    command = [Path(sys.executable).with_name("wayside"), "sweep", "s.yaml", "--out", OUT]
    process = psutil.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    kill_between_two_checkpoints(process)
    output, errors = process.communicate(timeout=60)
    assert errors == ""
    assert [line for line in output.splitlines() if not line.startswith(("Running", "Starting", "Tr"))] == []
    assert not list(home.iterdir())
    before, weights = stored_progress(), newest_weights(OUT / "trials/001")

    assert main(["sweep", "s.yaml", "--out", str(OUT), "--resume"]) == 0
    output, errors = capfd.readouterr()
    assert errors == ""
    assert "Trial 001" not in output
    assert newest_weights(OUT / "trials/001") == weights
    after = stored_progress()
    for name, progress in before.items():
        assert after[name]["values"] == progress["values"]
        assert after[name]["rounds"][: len(progress["rounds"])] == progress["rounds"]
    assert len({entry["values"][RATE] for entry in ranking() if entry["status"] == "finished"}) == 4
    for name, progress in after.items():
        steps = [step for step, _ in curves(OUT / "trials" / name)["learning/entropy"]]
        assert steps == sorted(set(steps))
        assert steps[-1] == progress["decisions"]
        # The algorithm's own count would fall behind the folder's if a trial had started afresh.
        newest = max((OUT / "trials" / name / "checkpoints").iterdir())
        assert read_state(newest)["decisions"] == progress["decisions"]
        assert progress["training_seconds"] >= 1.8
    assert not [file for file in OUT.rglob("*") if file.suffix == ".pkl"]


def test_a_trial_that_the_cluster_cannot_hold_is_an_error(sweep_file, ray_running):
    sweep = Sweep(sweep_file("space: {resources.runners: {grid: [0, 3]}}"))
    with pytest.raises(InputError, match=r"a trial.* need 4 CPUs, and the Ray cluster has 3"):
        run_sweep(sweep, OUT)
    assert is_unused(locate(OUT))


def test_networks_transforms_and_teachers_sweep_on_a_budget_of_steps(sweep_file, ray_running):
    networks = {"gru": {"kind": "gru"}, "attention": {"kind": "attention"}, "own": {"class": "own_code:TanhNet"}}
    fixed = {
        "domain": "toy_domains:NEIGHBOURS",
        "stop": {"env_steps": 300},
        "teacher.policy": "neighbours/random",
        "transforms.observation": ["own_code:parity"],
    }
    rewards = {"plain": [], "shared": [{"share": 0.5}]}
    space = {"network": {"grid": networks}, "transforms.reward": {"grid": rewards}}
    sweep_file(f"set: {json.dumps(fixed)}", f"space: {json.dumps(space)}", "rounds: 2", "parallel: 1")
    results = run_sweep(Sweep("s.yaml"), OUT).results

    assert [entry["status"] for entry in results["ranking"]] == ["finished"] * 6
    assert len({newest_weights(trial) for trial in (OUT / "trials").iterdir()}) == 6
    for entry in results["ranking"]:
        trial = OUT / entry["trials"][0]["folder"]
        newest, logged = max((trial / "checkpoints").iterdir()), curves(trial)
        assert read_state(newest)["env_steps"] >= 300
        ways = {way: logged[f"validation/score_{way}"][-1][1] for way in ("likeliest", "sampled")}
        assert entry["score"] == pytest.approx(max(ways.values()))
        assert Description.read(newest / "policy").acting == max(ways, key=ways.get)
        assert json.loads((trial / "validation.json").read_text())["first_seed"] == FIRST_SEED


@pytest.mark.parametrize(("name", "first_seed"), [("sweep-1", 0), ("sweep-2", FIRST_SEED)])
def test_a_stored_sweep_resumes_on_its_own_seeds(name, first_seed, ray_running, tmp_path, monkeypatch):
    """Each has a finished trial, one that is half done, and one that has not begun."""
    monkeypatch.chdir(shutil.copytree(TESTS / "stored" / name, tmp_path / name))
    trials = Path("sweep/trials")
    finished, half_done = newest_weights(trials / "001"), curves(trials / "002")["learning/entropy"]
    results = run_sweep(Sweep("rates.yaml"), "sweep", resume=True).results

    assert [entry["status"] for entry in results["ranking"]] == ["finished"] * 3
    assert newest_weights(trials / "001") == finished
    assert curves(trials / "002")["learning/entropy"][: len(half_done)] == half_done
    for entry in results["ranking"]:
        trial = Path("sweep", entry["trials"][0]["folder"])
        assert len(curves(trial)["validation/lead"]) == 2
        domain, options, factory = load_player(trial)
        sources, seeds = open_sources(domain, "logiflow/easy"), range(first_seed, first_seed + 2)
        assert entry["score"] == pytest.approx(summarize(evaluate(domain, options, factory, sources, seeds))["score"])


def test_a_sweep_on_version_1_of_signals_resumes_with_the_features_it_began_with(ray_running, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(TESTS / "stored/sweep-1-signals", tmp_path / "stored"))
    trial = Path("sweep/trials/001")
    (checkpoint,) = (trial / "checkpoints").iterdir()
    before = Description.read(checkpoint / "policy")
    (entry,) = run_sweep(Sweep("rates.yaml"), "sweep", resume=True).results["ranking"]

    after = Description.read(max((trial / "checkpoints").iterdir()) / "policy")
    assert (entry["status"], before.domain_version, after.domain_version) == ("finished", 1, 2)
    assert entry["trials"][0]["decisions"] >= 20000 > int(checkpoint.name)
    assert after.observation_size == before.observation_size != load_experiment("small.yaml").spec.observation_size


def test_a_resume_refuses_an_edited_scenario_file(sweep_folder):
    Path("map.txt").write_text("1")
    folder = sweep_folder("set: {domain: 'sweep_domains:MOODY', options.notes: map.txt}", "seeds: [1, 2]")
    folder.write(SWEEP_FILE, folder.stored)
    Path("map.txt").write_text("2")
    with pytest.raises(InputError, match=r"cannot be resumed, since map\.txt has changed"):
        run_sweep(folder.sweep, OUT, resume=True)


def test_a_resume_names_the_key_that_has_changed(sweep_folder):
    folder = sweep_folder("space: {teacher: {grid: {none: null, other: null}}}")
    folder.write(SWEEP_FILE, folder.stored)
    with pytest.raises(InputError, match=r"space\.teacher\.grid\.other was None and is now 'not given'; only parallel"):
        sweep_folder("space: {teacher: {grid: {none: null}}}")
