"""A folder that controls the lights of the user's own SUMO, with a policy and a copy of the code that plays it."""

import json
import re
import shutil
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from wayside_envs.errors import InputError
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.simulator import Options

PACKAGES = ("wayside", "wayside_envs")
LIBRARIES = ("cachetools", "numba", "numpy", "pydantic", "pyyaml", "safetensors", "scipy")
KEPT_OPTIONS = {"protocol", "interval", "sensors"}

SCRIPT = '''\
"""Wayside's signal controller for SUMO: python wayside_control.py town.sumocfg [SUMO's options]

It starts the `sumo` on your path or under SUMO_HOME; SUMO_BINARY names another, such as sumo-gui. In a script of your
own, call `controller = attach(traci)` after `traci.start`, and `controller.step()` before each simulation step.
"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "vendor"))

import sumolib
import traci
from wayside.player import load_player
from wayside_envs.errors import InputError
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.sumo.live import LiveController


def attach(sumo, seed=0):
    _, options, factory = load_player({policy}, SIGNALS, {options!r})
    return LiveController(sumo, factory(None, seed), options)


def main(arguments):
    traci.start([sumolib.checkBinary("sumo"), "-c", *arguments])
    try:
        controller, simulation, end = attach(traci), traci.simulation, traci.simulation.getEndTime()
        while simulation.getTime() < end if end >= 0 else simulation.getMinExpectedNumber():
            controller.step()
            traci.simulationStep()
    except InputError as error:
        sys.exit(f"{{arguments[0]}}: {{error}}")
    finally:
        traci.close()


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
'''


def write_controller(policy: str | Path, folder: Path, options: Options) -> None:
    """Fill an empty folder. The policy is the name of a rule or a shipped policy, or the Path of a policy's files."""
    libraries, argument = [*LIBRARIES], repr(policy)
    if isinstance(policy, Path):
        description = json.loads((policy / "policy.json").read_text("utf-8"))
        network, transforms = description.get("network", {}), description.get("transforms", {})
        names = [next(iter(one)) if isinstance(one, dict) else one for one in transforms.get("observation", ())]
        if network.get("class") or any(":" in name for name in names):
            raise InputError(f"{policy}: runs code of your own, which an exported controller cannot hold")
        libraries += ["torch"] * (network.get("kind") == "gru")
        (folder / "policy").mkdir()
        for name in ("policy.json", "policy.safetensors"):
            shutil.copyfile(policy / name, folder / "policy" / name)
        argument = 'HERE / "policy"'
    elif policy.removeprefix("signals/") in SIGNALS.steering_baselines:
        raise InputError(f"{policy}: is run by SUMO itself, so there is nothing to export")
    for package in PACKAGES:
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(str(files(package)), folder / "vendor" / package, ignore=ignored)
    declared = {
        re.split(r"[^\w.-]", line)[0]: line.partition(";")[0] for line in distribution("wayside").requires or ()
    }
    requirements = [*(declared[name] for name in libraries), declared["sumolib"].replace("sumolib", "traci")]
    texts = {
        "wayside_control.py": SCRIPT.format(policy=argument, options=options.model_dump(include=KEPT_OPTIONS)),
        "requirements.txt": "\n".join(requirements) + "\n",
        "vendor/LICENSE": distribution("wayside").read_text("licenses/LICENSE") or "",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
