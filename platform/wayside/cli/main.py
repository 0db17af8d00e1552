"""The `wayside` command. It imports nothing heavy until the arguments are known to be good."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence

from wayside_envs.errors import InputError, RunError
from wayside_envs.paths import user_path

BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    # Python would otherwise spend 0.3 seconds at its exit looking for garbage among the objects of our imports.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from wayside.cli import commands

        getattr(commands, f"run_{arguments.command}")(arguments)
    except (InputError, RunError) as error:
        return _refuse(str(error))
    except OSError as error:
        # Even asking whether a path exists can fail: in a folder that is closed to the user, or with too long a name.
        if error.filename is None:
            raise
        return _refuse(f"{error.filename}: {error.strerror}")
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _refuse(message: str) -> int:
    from wayside.cli.terminal import printable

    print(f"wayside: {printable(message)}", file=sys.stderr)
    return BAD_INPUT


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="wayside", description="Multi-agent reinforcement learning for transport.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> Callable[..., object]:
        return commands.add_parser(name, help=summary, description=summary).add_argument

    add = add_command("train", "Train a policy from a config.")
    add("config", metavar="CONFIG", help="a YAML file, or the name of a shipped config")
    add("rest", metavar="key=value", nargs="*", default=[], help="changes to the config, such as stop.minutes=10")
    add("--out", metavar="DIR", help="the run's folder, as a path or a storage URI (default: a new one under runs/)")
    add("--resume", action="store_true", help="go on with the run in --out from its latest checkpoint")

    add = add_command("submit", "Train or sweep on a Ray cluster, as a job.")
    add("config", metavar="CONFIG", help="an experiment or a sweep: a YAML file, or the name of a shipped config")
    add("rest", metavar="key=value", nargs="*", default=[], help="changes to the config, such as resources.runners=8")
    add("--address", metavar="URL", required=True, help="the cluster's dashboard, such as http://127.0.0.1:8265")
    add("--out", metavar="DIR", help="a path on the head node, or a storage URI (default: under ~/wayside-results)")
    add("--resume", action="store_true", help="go on with what is in --out")

    add = add_command("sweep", "Train many variants of a config, and rank them.")
    add("config", metavar="CONFIG", help="a sweep's YAML file, or the name of a shipped sweep")
    add("rest", metavar="key=value", nargs="*", default=[], help="changes to the sweep or to its base config")
    add("--out", metavar="DIR", help="the sweep's folder, as a path or a storage URI (default: a new one under runs/)")
    add("--resume", action="store_true", help="go on with the sweep in --out from its trials' checkpoints")

    add = add_command("evaluate", "Score a policy on scenarios.")
    add("policy", metavar="POLICY", help="a run folder, a checkpoint, an export, or a name such as rail/pretrained")
    add("rest", metavar="SCENARIO", nargs="+", help="a file, a folder, a zip, or a name such as rail/small")
    add("--episodes", metavar="N", type=_bounded(int, 1, 10**6), default=1, help="for each scenario (default: 1)")
    add("--seed", metavar="S", type=_bounded(int, 0, 2**31), default=0, help="the first seed (default: 0, as saved)")
    add("--json", metavar="FILE", type=user_path, help="write each episode and the summary to this file")
    add("--save-actions", metavar="DIR", type=user_path, help="write each episode's actions, for a replay elsewhere")
    add("--pareto", metavar="FILE.html", type=user_path, help="also play a grid of weights, and plot the front")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options")
    add("--domain", metavar="MODULE:NAME", help="the import path of a domain that is not installed")

    add = add_command("compare", "Play several policies on the same episodes, with intervals and paired differences.")
    add("rest", metavar="POLICY", nargs="+", help="runs, exports or names; without --on, the scenarios too")
    add("--on", metavar="SCENARIO", nargs="+", action="extend", default=[], help="files, folders, zips or names")
    add("--episodes", metavar="N", type=_bounded(int, 1, 10**6), default=10, help="for each scenario (default: 10)")
    add("--seed", metavar="S", type=_bounded(int, 0, 2**31), default=0, help="the first seed (default: 0, as saved)")
    add("--metric", metavar="NAME", default="score", help="what to compare (default: score)")
    add("--checkpoints", action="store_true", help="play every checkpoint of each run")
    add("--json", metavar="FILE", type=user_path, help="write the statistics and each episode to this file")
    add("--csv", metavar="FILE", type=user_path, help="write a line for each policy and each pair")
    add("--episodes-csv", metavar="FILE", type=user_path, help="write a line for each episode")
    add("--workers", metavar="N", type=_bounded(int, 1, 10**4), help="default: all cores, here or at RAY_ADDRESS")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options, for all")
    add("--domain", metavar="MODULE:NAME", help="the import path of a domain that is not installed")

    add = add_command("report", "Write one HTML page about a run: its curves, and its policy beside the baselines.")
    add("run", metavar="RUN", type=user_path, help="the folder of a run or of a sweep's trial, finished or not")
    add("--out", metavar="FILE", type=user_path, help="default: report.html in the run's folder")
    add("--on", metavar="SCENARIO", nargs="+", action="extend", default=[], help="default: built-in, to 1,000 agents")
    add("--episodes", metavar="N", type=_bounded(int, 1, 10**6), default=4, help="for each scenario (default: 4)")
    add("--seed", metavar="S", type=_bounded(int, 0, 2**31), default=10**5, help="default: 100000, unseen in training")
    add("--workers", metavar="N", type=_bounded(int, 1, 10**4), help="default: all cores")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options")
    add("--domain", metavar="MODULE:NAME", help="the import path of a domain that is not installed")

    add = add_command("serve", "Serve scenarios over HTTP and WebSocket, by the OpenEnv protocol.")
    add("rest", metavar="SCENARIO", nargs="+", help="a name such as rail/small, a domain for all its names, or a path")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1; beyond loopback, WAYSIDE_TOKEN must be set")
    add("--port", metavar="N", type=_bounded(int, 0, 65535), default=8000, help="default: 8000; 0 takes a free one")
    add("--max-episodes", metavar="N", type=_bounded(int, 1, 10**5), default=256, help="held at once (default: 256)")
    add("--idle-seconds", metavar="S", type=_bounded(float, 0.01, 10**6), default=900.0, help="then an episode expires")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options")
    add("--domain", help="the domain of a file: a name, or the import path of one that is not installed")

    add = add_command("agent", "Play one episode with a policy or a language model, and print each step.")
    add("scenario", metavar="SCENARIO", help="a name such as logiflow/easy, or a file")
    add("--policy", help="a run, an export or a name (default: the model that API_BASE_URL and MODEL_NAME name)")
    add("--url", help="play on this server, such as http://127.0.0.1:8000 (default: in this process)")
    add("--seed", metavar="S", type=_bounded(int, 0, 2**31), default=0, help="default: 0, as saved")
    add("--max-steps", metavar="N", type=_bounded(int, 1, 10**9), default=10**9, help="stop after this many steps")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options")
    add("--domain", help="the domain of a file: a name, or the import path of one that is not installed")

    add = add_command("replay", "Write a page or a GIF that plays an episode on the map.")
    add("policy", metavar="POLICY", help="a run folder, a checkpoint, an export, or a name such as rail/pretrained")
    add("scenario", metavar="SCENARIO", help="a file, a folder, a zip, or a name such as rail/small")
    add("--against", metavar="POLICY", help="a second policy, to show side by side")
    add("--seed", metavar="S", type=_bounded(int, 0, 2**31), default=0, help="as for evaluate (default: 0, as saved)")
    add("--out", metavar="FILE", type=user_path, help="ending in .html or .gif (default: a new replay-SCENARIO.html)")
    add("--pick", metavar="NAME", help="the scenario to play, where a folder or a zip holds several")
    add("--option", metavar="key=value", action="append", default=[], help="set one of the domain's options")
    add("--domain", metavar="MODULE:NAME", help="the import path of a domain that is not installed")

    add = add_command("export", "Write a policy out for use elsewhere: for rail, as a Flatland submission.")
    add("policy", metavar="POLICY", help="a run folder, a checkpoint, an export, or a name such as rail/pretrained")
    add("folder", metavar="DIR", type=user_path, help="a folder that does not exist yet")

    add = add_command("bench", "Measure speed beside the peers.")
    add("domain", metavar="DOMAIN", nargs="?", help="default: every domain that has a benchmark")
    add("--agents", metavar="N", type=_bounded(int, 1, 10**6), nargs="+", help="default: the domain's usual sizes")
    add("--scenario", nargs="+", default=[], help="time these, such as a .sumocfg, in place of the usual sizes")
    add("--simulator", action="store_true", help="time only the simulator, and no learning")
    add("--seconds", type=_bounded(float, 0.01, 3600), default=10.0, help="for each measurement (default: 10)")
    add("--json", metavar="FILE", type=user_path, help="write the figures to this file")

    add_command("list", "Show the shipped configs, the built-in scenarios and the policies.")

    # argparse gives a list of positional arguments only those before the first option.
    arguments, unplaced = parser.parse_known_args(argv)
    if unplaced and ("rest" not in arguments or any(word.startswith("-") for word in unplaced)):
        parser.error(f"unrecognized arguments: {' '.join(unplaced)}")
    arguments.rest = [*getattr(arguments, "rest", []), *unplaced]
    return arguments


def _bounded(kind: type, least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least:,} to {most:,}")
        return kind(text)

    return number
