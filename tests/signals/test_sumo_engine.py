"""SUMO behind the contract, against plain SUMO runs and against our simulator."""

import itertools
import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest

from shared_data import RESCO, needs_resco
from sumo_street import DEMAND, network, program, write
from wayside.cli.main import main
from wayside.evaluate import evaluate
from wayside_envs.contract import CHOOSING, Rows
from wayside_envs.errors import InputError
from wayside_envs.signals.control import ALL_STOP
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.simulator import Options
from wayside_envs.signals.sumo.process import WORKER


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write(tmp_path_factory.mktemp("street"))


@pytest.fixture(scope="module")
def street(config):
    return SIGNALS.sources(config, Options())[0]


def play(source, rule, referee="sumo"):
    return evaluate(SIGNALS, Options(referee=referee), SIGNALS.baselines[rule], [source], [0])[0]


def always(action):
    return lambda simulator, seed: lambda rows: np.full(len(rows.scene), action)


def workers(parent=None):
    return [child for child in psutil.Process(parent).children() if WORKER in child.cmdline()]


def test_fixed_time_is_a_plain_sumo_run(config, tmp_path):
    trips = tmp_path / "trips.xml"
    command = ["sumo", "-c", str(config), "--seed=3", f"--tripinfo={trips}", "--tripinfo-output.write-unfinished"]
    script = f"import libsumo; libsumo.start({command!r}); libsumo.simulationStep(400); libsumo.close()"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    delays = [float(t.get("timeLoss")) + float(t.get("departDelay")) for t in ElementTree.parse(trips).iter("tripinfo")]
    results = tmp_path / "results.json"
    arguments = ["signals/fixed-time", str(config), "--seed", "3", "--episodes", "2", "--json", str(results)]
    assert main(["evaluate", *arguments]) == 0
    first, second = json.loads(results.read_text())["episodes"]
    assert (first["scenario"], first["vehicles"], first["delay"]) == ("street", 90, pytest.approx(np.mean(delays)))
    assert second["delay"] != first["delay"]


def test_blocking_the_entry_does_not_pay(tmp_path):
    """Even under a config that would teleport vehicles out of a jam and drop those that cannot enter."""
    (source,) = SIGNALS.sources(write(tmp_path, time_to_teleport=20, max_depart_delay=5), Options())
    (result,) = evaluate(SIGNALS, Options(), always(ALL_STOP), [source], [0])
    assert (result["vehicles"], result["arrived"]) == (90, 0)
    assert result["never_entered"] > 0.3
    # Everyone loses all the time from departure to the end, but for at most 14 s of driving up to the light.
    present = np.mean(300 - source.draw(0).vehicles["departure"])
    assert present - 14 < result["delay"] < present


def test_a_change_of_phase_shows_three_seconds_of_yellow(tmp_path):
    """Changing every other step gives just the delay of a program with such yellows, to the second."""
    plan = [(3, "yGr"), (17, "rgG"), (3, "rgy"), (17, "GGr")]
    plans = "".join(program(signal, plan, "same", offset=100) for signal in "AB")
    (source,) = SIGNALS.sources(write(tmp_path, {"a.xml": f"<additional>{plans}</additional>"}, a="a.xml"), Options())
    phases = itertools.cycle([0, 0, 1, 1])
    (result,) = evaluate(SIGNALS, Options(), lambda *_: lambda rows: np.full(2, next(phases)), [source], [0])
    assert result["delay"] == play(source, "fixed-time")["delay"]


def test_a_bus_lane_with_a_phase_of_its_own_gets_its_green(tmp_path):
    """The pavement becomes a bus lane, which crosses A by a fourth link."""
    net = network().replace(' allow="pedestrian"', ' allow="bus"').replace('disallow="pedestrian"', 'disallow="bus"')
    link = '<connection from="in" to="middle" fromLane="0" toLane="0" dir="s" tl="A" linkIndex="3" state="o"/>'
    net = re.sub(r'<request .*?/>|<junction id=":.*?/>|<connection from=":.*?/>| via=".*?"', "", net)
    net = net.replace('type="traffic_light"', 'type="traffic_light_unregulated"').replace("</net>", f"{link}</net>")
    plan = [(20, "rrGr"), (3, "rryr"), (12, "GGrr"), (3, "yyrr"), (8, "rrrG"), (3, "rrry")]
    bus = '<vType id="bus" vClass="bus"/><trip id="bus" type="bus" depart="100" from="in" to="middle"/>'
    files = {
        "street.net.xml": net.replace(program("A"), program("A", plan)),
        "street.rou.xml": DEMAND.replace("<routes>", f"<routes>{bus}").replace('end="400"', 'end="150"'),
    }
    (source,) = SIGNALS.sources(write(tmp_path, files, no_internal_links="true"), Options())
    assert source.draw(0).wiring.states[0] == ("rrGr", "GGrr", "rrrG")
    assert play(source, "max-pressure")["arrived"] == 1


def test_both_engines_give_like_rows_and_delays(street):
    def run(engine):
        scenarios = iter([street.draw(0), street.draw(1)])
        simulator = SIGNALS.simulator(2, lambda _: next(scenarios, None), Options(engine=engine, upstream_share=0.5))
        steps = [simulator.reset()]
        while not steps[-1].episodes:
            steps.append(simulator.step(np.full(4, 0 if len(steps) % 5 < 3 else 2)))
        assert (len(steps), steps[0].scene.tolist(), len(steps[-1].episodes)) == (31, [0, 0, 1, 1], 2)
        assert all(steps[-2].status == CHOOSING)
        rows = Rows.concatenate(steps)
        assert rows.reward_parts.sum(axis=1) == pytest.approx(rows.reward, abs=1e-6)
        parts = rows.reward_parts.sum(axis=0)
        assert (parts < 0).tolist() == [True, True, False]
        usage = simulator.control(0).gates["usage"]
        delay = np.mean([episode.metrics["delay"] for episode in steps[-1].episodes])
        return np.array([rows.observation for rows in steps]), parts, usage, delay

    (seen, *totals), (our_seen, *our_totals) = run("sumo"), run("fast")
    assert abs(seen - our_seen).sum() < 0.25 * abs(seen).sum()
    for total, ours in zip(totals, our_totals, strict=True):
        assert ours == pytest.approx(total, rel=0.25)
    assert not workers()


def test_control_beats_the_plan_in_sumo(street):
    assert play(street, "max-pressure")["delay"] < 0.8 * play(street, "fixed-time")["delay"]


def test_sumo_plays_no_generated_network():
    (source,) = SIGNALS.sources("easy", Options())
    with pytest.raises(InputError, match=r"SUMO plays only \.sumocfg"):
        SIGNALS.simulator(1, source.draw, Options(engine="sumo")).reset()


def test_a_process_has_no_socket_and_ends_with_its_parent(config):
    script = f"""
from pathlib import Path
from wayside_envs.signals.sumo import files, process
sumo = process.SumoProcess(files.read_inputs(Path({str(config)!r})), 0)
print(sumo.receive(), flush=True)
input()"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert float(parent.stdout.readline()) == 300
        (worker,) = workers(parent.pid)
        folder = Path(worker.cwd())
        assert not worker.net_connections("all")
        parent.kill()
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert not folder.exists()


def test_bench_times_both_engines(street):
    plain, observed = SIGNALS.bench(street, 0.01)
    assert plain.peer_name.startswith("libsumo")
    assert np.isfinite([plain.ours, observed.ours, plain.peer]).all()


@needs_resco
def test_cologne1():
    (source,) = SIGNALS.sources(RESCO / "cologne1", Options())
    in_sumo, ours = play(source, "fixed-time"), play(source, "fixed-time", "fast")
    assert in_sumo["vehicles"] == ours["vehicles"] == 2015
    assert ours["delay"] == pytest.approx(in_sumo["delay"], rel=0.15)
