"""Every domain through every interface, and the time that commands take to start. Prints docs/speed.md's tables.

    python experiments/interface_speed.py [PART...] [--domain NAME...] [--size NAME...] [--interface NAME...]

The parts are interfaces, flatland, start, train and cold. All interfaces play the same episodes with the same random
actions, each in a fork of one warm process, and must arrive at the same scores.
"""

import argparse
import cProfile
import http.client
import json
import multiprocessing
import os
import pstats
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from wayside import views
from wayside.evaluate import evaluate, summarize
from wayside.judging.comparison import compare
from wayside.judging.matches import play_all
from wayside.player import Player, load_player
from wayside.replays.replay import film
from wayside.replays.replay_page import replay_page
from wayside.serving.episodes import Episodes
from wayside.serving.limits import Limits
from wayside.serving.run import build_server, listen
from wayside.serving.tasks import Tasks
from wayside_envs.contract import CHOOSING, Source
from wayside_envs.dialect import Game, as_data
from wayside_envs.registry import open_sources

FIRST_SEED = 7_000_000
POOL = {"network_seed": 8086, "networks": 1}
RAIL = POOL | {"malfunction_rate": 1 / 500, "departure_delay_rate": 0.1}
CASES: dict[str, dict[str, tuple[int, dict[str, Any]]]] = {
    "rail": {
        "one": (200, RAIL | {"trains": 1, "stations": 14}),
        "usual": (20, RAIL | {"trains": 30, "stations": 14}),
        "tenfold": (4, RAIL | {"trains": 300, "stations": 36, "period": 110}),
    },
    "cargo": {
        "one": (100, POOL | {"shipments": 1, "terminals": 14}),
        "usual": (3, POOL | {"shipments": 450, "terminals": 14}),
        "tenfold": (1, POOL | {"shipments": 4500, "terminals": 44}),
    },
    "signals": {
        "one": (10, POOL | {"rows": 1, "columns": 1}),
        "usual": (1, POOL | {"rows": 3, "columns": 4}),
        "tenfold": (1, POOL | {"rows": 10, "columns": 12}),
    },
    "logiflow": {"one": (100, {"task": "medium"})},
}
"""By domain and size: the number of episodes, and the generator's settings."""
SMALL = {"rail": "small", "cargo": "task_3_multimodal", "signals": "easy", "logiflow": "easy"}
BATCH_AGENTS, HTTP_DECISIONS, HTTP_STEPS, TREE_EVERY = 1000, 5000, 400, 100


class Script(NamedTuple):
    """An episode: at each step, the action of every choosing agent by its number."""

    seed: int
    steps: list[dict[int, int]]
    score: float


class Case(NamedTuple):
    player: Player
    settings: dict[str, Any]
    source: Source
    scripts: list[Script]

    @property
    def decisions(self) -> int:
        return sum(len(step) for script in self.scripts for step in script.steps)

    @property
    def seeds(self) -> list[int]:
        return [script.seed for script in self.scripts]

    def view(self, make: Callable[..., Any]) -> Any:
        return make(self.settings, self.player.domain)

    def check(self, scores: list[float]) -> int:
        if scores != [script.score for script in self.scripts]:
            raise AssertionError("the scores are not those of the recorded episodes")
        return self.decisions


def open_case(name: str, episodes: int, settings: dict[str, Any]) -> Case:
    domain, options, factory = player = load_player(f"{name}/random")
    case = Case(player, settings, open_sources(domain, settings)[0], [])
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        simulator, steps = domain.referee(case.source.draw(seed), options), []
        policy, rows = factory(simulator, seed), simulator.reset()
        while not rows.episodes:
            actions, choosing = policy(rows), rows.status == CHOOSING
            if choosing.any():
                steps.append(dict(zip(rows.agent[choosing].tolist(), actions[choosing].tolist(), strict=True)))
            rows = simulator.step(actions)
        case.scripts.append(Script(seed, steps, rows.episodes[0].metrics["score"]))
    return case


# Each interface prepares, and returns the work to be timed. That returns the number of decisions.
Work = Callable[[], int]


def batched(case: Case) -> Work:
    """As in training: many scenes at once, each playing fresh episodes."""
    domain, options, factory = case.player
    scenes = max(1, min(BATCH_AGENTS // case.source.max_agents, len(case.scripts)))
    seeds = iter(range(FIRST_SEED, FIRST_SEED + 2 * len(case.scripts)))
    simulator = domain.simulator(scenes, lambda _: (seed := next(seeds, None)) and case.source.draw(seed), options)

    def work() -> int:
        decisions, policy, rows = 0, factory(simulator, 0), simulator.reset()
        while len(rows.scene):
            decisions += np.count_nonzero(rows.status == CHOOSING)
            rows = simulator.step(policy(rows))
        return decisions

    return work


def _by_agent(case: Case, env: Any) -> Work:
    names = env.possible_agents
    named = [[{names[agent]: action for agent, action in step.items()} for step in s.steps] for s in case.scripts]

    def play(seed: int, steps: list[dict[str, int]]) -> float:
        env.reset(seed=seed)
        for actions in steps:
            *_, infos = env.step(actions)
        return next(iter(infos.values()))["score"]

    return lambda: case.check([*map(play, case.seeds, named)])


def pettingzoo(case: Case) -> Work:
    return _by_agent(case, case.view(views.parallel_env))


def rllib(case: Case) -> Work:
    return _by_agent(case, case.view(views.rllib_env))


def gymnasium(case: Case) -> Work:
    env = case.view(views.gymnasium_env)

    def play(script: Script) -> float:
        env.reset(seed=script.seed)
        for step in script.steps:
            for action in step.values():
                *_, info = env.step(action)
        return info["score"]

    return lambda: case.check([*map(play, case.scripts)])


def evaluating(case: Case) -> Work:
    def work() -> int:
        summarize(rows := evaluate(*case.player, [case.source], case.seeds))
        return case.check([row["score"] for row in rows])

    return work


def comparing(case: Case) -> Work:
    def work() -> int:
        compare(results := play_all(dict.fromkeys("ab", case.player), {"timed": case.source}, case.seeds, workers=1))
        return sum(case.check([row["score"] for row in results.rows(policy)]) for policy in "ab")

    return work


def replaying(case: Case) -> Work:
    """A page for each episode of the first tenth."""
    few = case._replace(scripts=case.scripts[: max(1, len(case.scripts) // 10)])

    def play(seed: int) -> float:
        replay_page("timed", [take := film("random", case.player, case.source, seed)])
        return take.metrics["score"]

    return lambda: few.check([*map(play, few.seeds)])


def _requests(case: Case) -> Iterator[tuple[str, dict[str, Any], int]]:
    """The path, the body and the number of decisions of each."""
    domain, options, factory = case.player
    for seed in case.seeds:
        game, handle = Game(domain, options, case.source.draw(seed), factory, seed), {"episode_id": str(seed)}
        yield "/reset", handle | {"seed": seed}, 0
        while not game.done:
            data = as_data(action := game.advice())
            game.step(action)
            yield "/step", handle | {"action": data}, len(data.get("actions", [data]))


def over_http(case: Case) -> Work:
    """One client, which does not parse the replies. It takes over in the middle of the first episode, for a while."""
    tasks = Tasks(case.player.domain, case.player.options, [case.player.domain.name])
    tasks.sources = {"timed": case.source}
    listener, episodes = listen("127.0.0.1", 0), Episodes(tasks, Limits())
    threading.Thread(target=build_server(episodes, None).run, args=([listener],), daemon=True).start()
    link = http.client.HTTPConnection(*listener.getsockname())

    def post(path: str, body: dict[str, Any]) -> bytes:
        link.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with link.getresponse() as reply:
            text = reply.read()
        if reply.status != 200:
            raise AssertionError(text)
        return text

    coming, requests, decisions = _requests(case), [], 0
    handle = json.loads(post(*next(coming)[:2]))["episode_id"]
    link.close()  # The server would drop it while it idles. The next request opens it again.
    game, skipped = episodes.get(handle).game, 0
    while skipped < sum(map(len, case.scripts[0].steps)) // 2:
        _, body, count = next(coming)
        game.step(game.dialect.read(body["action"]))
        skipped += count
    for path, body, count in islice(coming, HTTP_STEPS):
        requests.append((path, body))
        if (decisions := decisions + count) >= HTTP_DECISIONS:
            break

    def work() -> int:
        for request in requests:
            post(*request)
        return decisions

    return work


INTERFACES = {
    "batched": batched,
    "PettingZoo": pettingzoo,
    "Gymnasium": gymnasium,
    "RLlib": rllib,
    "evaluate": evaluating,
    "compare": comparing,
    "replay": replaying,
    "HTTP": over_http,
}
_inherited: list[Case] = []


def _measure(interface: str, profile: bool) -> tuple[float, float]:
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work, profiler = INTERFACES[interface](_inherited[0]), cProfile.Profile()
    start = time.process_time()
    decisions = profiler.runcall(work) if profile else work()
    seconds = time.process_time() - start
    if profile:
        pstats.Stats(profiler, stream=sys.stderr).strip_dirs().sort_stats("tottime").print_stats(15)
    return decisions / seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1000


def measure(case: Case, interface: str, profile: bool) -> tuple[float, float]:
    """Decisions per second, and the megabytes added. In a fork, so that no cell finds the caches of another."""
    _inherited[:] = [case]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_measure, interface, profile).result()


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.0f}"


def time_interfaces(given: argparse.Namespace) -> None:
    print_header("Domain", "Agents", *given.interface, "Most memory")
    for name in given.domain:
        # Another scenario loads the modules and the compiled code.
        warm_up = open_case(name, 2, CASES[name]["one"][1] | ({} if name == "logiflow" else {"network_seed": 0}))
        for interface in set(given.interface) - {"HTTP"}:
            INTERFACES[interface](warm_up)()
        for size in (size for size in CASES[name] if size in given.size):
            case = open_case(name, *CASES[name][size])
            rates, memory = zip(*(measure(case, each, given.profile) for each in given.interface), strict=True)
            most = "{:.0f} MB, {}".format(*max(zip(memory, given.interface, strict=True)))
            print_row(name, f"{case.source.max_agents:,}", *map(rounded, rates), most)


def flatland_seconds(case: Case) -> float:
    """For the first episode, with the same actions. The trees are built at some steps only, and their time scaled."""
    from flatland.envs.observations import TreeObsForRailEnv
    from flatland.envs.persistence import RailEnvPersister
    from flatland.envs.predictions import ShortestPathPredictorForRailEnv
    from flatland.envs.rewards import ECML2026Rewards

    from wayside_envs.rail.files.writing import write_scenario

    scenario = case.source.draw(FIRST_SEED)
    with tempfile.TemporaryDirectory() as folder:
        write_scenario(scenario, path := Path(folder) / "timed.pkl")
        env, _ = RailEnvPersister.load_new(path, rewards=ECML2026Rewards())
        evaluate(*case.player, [case.source], [FIRST_SEED], save_actions=Path(folder))
        actions = np.load(next(Path(folder).glob("*.npy")))
    trees, handles = TreeObsForRailEnv(2, ShortestPathPredictorForRailEnv(30)), [*range(scenario.agent_count)]
    trees.reset(env)
    trees.get_many(handles)
    stepping, looking = 0.0, []
    for step, row in enumerate(actions.tolist()):
        start = time.process_time()
        env.step(dict(enumerate(row)))
        stepping += (stepped := time.process_time()) - start
        if step % TREE_EVERY == 0:
            trees.get_many(handles)
            looking.append(time.process_time() - stepped)
    return stepping + len(actions) * float(np.mean(looking))


def time_flatland(given: argparse.Namespace) -> None:
    print_header("Trains", "Wayside through PettingZoo", "flatland-rl with trees", "Ratio")
    for size in given.size:
        case = open_case("rail", 1, CASES["rail"][size][1])
        work = pettingzoo(case)
        work()
        start = time.process_time()
        work()
        ours, theirs = time.process_time() - start, flatland_seconds(case)
        times = (f"{1000 * seconds:,.1f} ms" for seconds in (ours, theirs))
        print_row(case.source.max_agents, *times, f"{rounded(theirs / ours)}x")


def time_command(words: str, remark: str = "", **variables: str) -> None:
    before, start = os.times(), time.monotonic()
    command = [sys.executable, "-m", "wayside", *words.split()]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    seconds, after = time.monotonic() - start, os.times()
    busy = after.children_user + after.children_system - before.children_user - before.children_system
    print_row(f"`wayside {words}`{remark}", f"{busy:.2f} s", f"{seconds:.2f} s")


def _evaluation(name: str) -> str:
    return f"evaluate {name}/random {name}/{SMALL[name]}"


def time_start(given: argparse.Namespace) -> None:
    time_command("--help")
    time_command("list")
    for name in given.domain:
        time_command(_evaluation(name))


def time_cold(given: argparse.Namespace) -> None:
    for name in given.domain:
        with tempfile.TemporaryDirectory() as empty:
            time_command(_evaluation(name), ", compiling", NUMBA_CACHE_DIR=empty)


def time_train(given: argparse.Namespace) -> None:
    """The processor time is that of all of Ray's processes."""
    with tempfile.TemporaryDirectory() as folder:
        command, start = [sys.executable, "-m", "wayside", "train", "rail-quick", "--out", folder], time.monotonic()
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
            next(line for line in run.stdout if " decisions, " in line)
            seconds = time.monotonic() - start
            busy = sum(sum(each.cpu_times()[:4]) for each in [run, *run.children(recursive=True)])
            run.send_signal(signal.SIGINT)
            run.communicate()
    print_row("`wayside train rail-quick`, to its first metrics", f"{busy:.1f} s", f"{seconds:.1f} s")


def main() -> None:
    tables = {"interfaces": time_interfaces, "flatland": time_flatland}
    commands = {"start": time_start, "train": time_train, "cold": time_cold}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", metavar="PART", nargs="*", default=[*tables, *commands])
    for option, names in {"--domain": [*CASES], "--size": [*CASES["rail"]], "--interface": [*INTERFACES]}.items():
        parser.add_argument(option, nargs="+", choices=names, default=names)
    parser.add_argument("--profile", action="store_true", help="print each cell's profile, which slows it")
    given = parser.parse_args()
    if unknown := set(given.parts) - {*tables, *commands}:
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in (part for part in tables if part in given.parts):
        tables[part](given)
    if chosen := [part for part in commands if part in given.parts]:
        print_header("Command", "Processor", "Clock")
        for part in chosen:
            commands[part](given)


if __name__ == "__main__":
    main()
