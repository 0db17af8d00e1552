"""SUMO behind the contract, against plain SUMO runs and against our simulator."""

import csv
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest

import wayside_envs
from shared_data import RESCO, SIGNAL_NETWORKS, needs_resco, needs_signal_networks
from sumo_street import DEMAND, network, program, write
from wayside.cli.main import main
from wayside.evaluate import evaluate
from wayside.judging.episodes import play_out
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


def play(source, rule, referee="sumo", save_actions=None):
    return evaluate(SIGNALS, Options(referee=referee), SIGNALS.baselines[rule], [source], [0], save_actions)[0]


def saved(folder, signal=None):
    (file,) = folder.glob("*.csv")
    header, *rows = csv.reader(file.read_text().splitlines())
    assert header == ["time", "signal", "state"]
    return [(float(time), name, state) for time, name, state in rows if signal in (name, None)]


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
    (result,) = evaluate(SIGNALS, Options(protocol="resco"), always(ALL_STOP), [source], [0])
    assert (result["vehicles"], result["arrived"]) == (90, 0)
    assert result["never_entered"] > 0.3
    # Everyone loses all the time from departure to the end, but for at most 14 s of driving up to the light.
    present = np.mean(300 - source.draw(0).vehicles["departure"])
    assert present - 14 < result["delay"] < present


def test_under_rescos_protocol_a_change_of_phase_shows_three_seconds_of_yellow(tmp_path):
    """Changing every other step gives just the delay of a program with such yellows, to the second."""
    plan = [(3, "yGr"), (17, "rgG"), (3, "rgy"), (17, "GGr")]
    plans = "".join(program(signal, plan, "same", offset=100) for signal in "AB")
    (source,) = SIGNALS.sources(write(tmp_path, {"a.xml": f"<additional>{plans}</additional>"}, a="a.xml"), Options())
    phases = itertools.cycle([0, 0, 1, 1])
    (result,) = evaluate(
        SIGNALS, Options(protocol="resco"), lambda *_: lambda rows: np.full(2, next(phases)), [source], [0]
    )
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
    assert source.draw(0).network.links["green"][:4].tolist() == [2, 2, 1, 4]
    assert play(source, "max-pressure")["arrived"] == 1


def test_both_engines_give_like_rows_and_delays(street):
    def run(engine):
        scenarios = iter([street.draw(0), street.draw(1)])
        options = Options(engine=engine, upstream_share=0.5, protocol="resco")
        simulator = SIGNALS.simulator(2, lambda _: next(scenarios, None), options)
        steps = [simulator.reset()]
        while not steps[-1].episodes:
            steps.append(simulator.step(np.full(4, 0 if len(steps) % 5 < 3 else 2)))
        assert (len(steps), steps[0].scene.tolist(), len(steps[-1].episodes)) == (31, [0, 0, 1, 1], 2)
        assert all(steps[-2].status == CHOOSING)
        rows = Rows.concatenate(steps)
        assert rows.reward_parts.sum(axis=1) == pytest.approx(rows.reward, abs=1e-6)
        parts = rows.reward_parts.sum(axis=0)
        assert (parts < 0).tolist() == [True, True, False, False, False]
        usage = simulator.control(0).gates["usage"]
        delay = np.mean([episode.metrics["delay"] for episode in steps[-1].episodes])
        return np.array([rows.observation for rows in steps]), parts, usage, delay

    (seen, *totals), (our_seen, *our_totals) = run("sumo"), run("fast")
    assert abs(seen - our_seen).sum() < 0.25 * abs(seen).sum()
    for total, ours in zip(totals, our_totals, strict=True):
        assert ours == pytest.approx(total, rel=0.25)
    assert not workers()


def test_control_beats_the_plan_in_sumo(street):
    assert play(street, "max-pressure")["delay"] < 0.95 * play(street, "fixed-time")["delay"]


def test_saved_lights_keep_the_timings_and_replay_in_plain_sumo_to_the_same_delay(config, street, tmp_path):
    result, trips = play(street, "random", save_actions=tmp_path), tmp_path / "trips.xml"
    changes = saved(tmp_path)
    command = ["sumo", "-c", str(config), "--seed=0", f"--tripinfo={trips}", "--tripinfo-output.write-unfinished"]
    script = f"""import libsumo
libsumo.start({[*command, "--tripinfo-output.write-undeparted"]!r})
for time, signal, state in {changes!r}:
    libsumo.simulationStep(time)
    libsumo.trafficlight.setRedYellowGreenState(signal, state)
libsumo.simulationStep(400)
libsumo.close()"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    delays = [float(t.get("timeLoss")) + float(t.get("departDelay")) for t in ElementTree.parse(trips).iter("tripinfo")]
    assert (result["delay"], result["worst_delay"]) == pytest.approx((np.mean(delays), max(delays)))
    # The street's yellow and all-red, as in the plan, come before each green of the side road.
    seconds = [
        state
        for (start, _, state), (end, _, _) in itertools.pairwise(saved(tmp_path, "A"))
        for _ in range(int(end - start))
    ]
    starts = [at for at in range(6, len(seconds)) if seconds[at][0] == "G" and seconds[at - 1][0] == "r"]
    assert len(starts) > 3
    assert all("".join(state[2] for state in seconds[at - 6 : at]) == "Gyyyrr" for at in starts)


def test_sumos_own_controllers_vary_the_greens_of_the_plan(street, tmp_path):
    def greens(rule):
        play(street, rule, save_actions=tmp_path / rule)
        changes = itertools.pairwise(saved(tmp_path / rule, "A")[1:])
        return {end - start for (start, _, state), (end, _, _) in changes if state == "rgG"}

    assert greens("fixed-time") == {20}
    for rule in ("sumo-actuated", "sumo-delay-based"):
        assert (own := greens(rule)) != {20} and 5 <= min(own) <= max(own) <= 50
        assert play(street, rule, "fast")["delay"] < play(street, "fixed-time", "fast")["delay"]


def test_the_phases_of_the_program_in_force_hold(tmp_path):
    night, late = (
        program("A", [(60, "ooO")], "night"),
        program("A", [(20, "rrG"), (4, "rry"), (9, "Grr"), (4, "yrr")], "late"),
    )
    times = '<wautSwitch time="150" to="0"/><wautSwitch time="280" to="late"/>'
    switches = f'<WAUT id="w" refTime="0" startProg="night">{times}</WAUT><wautJunction wautID="w" junctionID="A"/>'
    config = write(tmp_path, {"a.xml": f"<additional>{night}{late}{switches}</additional>"}, a="a.xml")
    play(SIGNALS.sources(config, Options())[0], "random", save_actions=tmp_path / "out")
    changes = saved(tmp_path / "out", "A")
    assert {state for time, _, state in changes if time < 150} == {"ooO"}
    assert {"rgG", "GGr"} <= {state for time, _, state in changes if 150 <= time < 280}
    assert {state for time, _, state in changes if time > 305} == {"rrG", "rry", "rrr", "Grr", "yrr"}


def test_one_link_may_control_several_movements(tmp_path):
    net = network().replace('tl="A" linkIndex="1"', 'tl="A" linkIndex="0"')
    demand = DEMAND.replace('from="toB" to="out"', 'from="toA" to="out"')
    (source,) = SIGNALS.sources(write(tmp_path, {"street.net.xml": net, "street.rou.xml": demand}), Options())
    simulator = SIGNALS.referee(source.draw(0), Options())
    play_out(SIGNALS, Options(), simulator, SIGNALS.baselines["max-pressure"](simulator, 0))
    gates = simulator.control(0).gates
    assert (gates["usage"][gates["link"] == 0] > 0.1).tolist() == [True, True]


def test_an_export_shows_the_same_lights_in_the_users_sumo_without_ray_or_torch(config, tmp_path):
    assert main(["export", "signals/pretrained", str(tmp_path / "out")]) == 0
    assert main(["evaluate", "signals/pretrained", str(config), "--episodes=1", f"--save-actions={tmp_path}/ours"]) == 0
    states = tmp_path / "states.xml"
    log = f'<additional><timedEvent type="SaveTLSSwitchStates" source="A" dest="{states}"/></additional>'
    (tmp_path / "log.xml").write_text(log)
    script = f"""import sys
sys.modules.update(dict.fromkeys(["ray", "torch"]))
import wayside_control, wayside_envs
assert "vendor" in wayside_envs.__file__
wayside_control.main([{str(config)!r}, "--seed=0", "-a", "../log.xml"])"""
    # The copy may as well use what has been compiled here.
    for cache in Path(wayside_envs.__file__).parent.rglob("__pycache__"):
        shutil.copytree(cache, tmp_path / "out/vendor" / cache.relative_to(Path(wayside_envs.__file__).parents[1]))
    environment = os.environ | {"LIBSUMO_AS_TRACI": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "out", env=environment, check=True)
    shown = [(float(one.get("time")), "A", one.get("state")) for one in ElementTree.parse(states).iter("tlsState")]
    assert shown == saved(tmp_path / "ours", "A") and len(shown) > 20


def test_an_export_does_not_take_over_the_lights_under_traffic(tmp_path):
    walker = '<person id="p" depart="100"><walk edges="in"/></person><flow id="street"'
    config = write(tmp_path, {"street.rou.xml": DEMAND.replace('<flow id="street"', walker)})
    script = f"""import libsumo
from wayside_envs.signals.simulator import Options
from wayside_envs.signals.sumo.live import LiveController
libsumo.start(["sumo", "-c", {str(config)!r}])
print(LiveController(libsumo, None, Options()).signals)
libsumo.simulationStep(130)
LiveController(libsumo, None, Options())"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "('A', 'B')" in result.stdout
    assert "InputError: attach the controller while the roads are empty" in result.stderr


def test_sumo_plays_no_generated_network():
    (source,) = SIGNALS.sources("easy", Options())
    with pytest.raises(InputError, match=r"SUMO plays only SUMO"):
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


@needs_signal_networks
def test_pedestrians_get_their_own_phase_and_wait_less_than_under_the_plan():
    (source,) = SIGNALS.sources(SIGNAL_NETWORKS / "ped-exclusive", Options(end=600))
    planned = play(source, "fixed-time")["pedestrian_wait"]
    assert 5 < play(source, "max-pressure")["pedestrian_wait"] < planned
    assert play(source, "fixed-time", "fast")["pedestrian_wait"] == pytest.approx(planned, rel=0.25)


@needs_signal_networks
@pytest.mark.parametrize("rule", ["fixed-time", "max-pressure"])
def test_with_sublanes_our_simulator_is_near_sumo(rule):
    (source,) = SIGNALS.sources(SIGNAL_NETWORKS / "india", Options())
    assert play(source, rule, "fast")["delay"] == pytest.approx(play(source, rule)["delay"], rel=0.15)


@needs_resco
def test_cologne1():
    (source,) = SIGNALS.sources(RESCO / "cologne1", Options())
    in_sumo, ours = play(source, "fixed-time"), play(source, "fixed-time", "fast")
    assert in_sumo["vehicles"] == ours["vehicles"] == 2015
    assert ours["delay"] == pytest.approx(in_sumo["delay"], rel=0.15)
