"""A folder in the layout of the ECML 2026 starter kit, with a policy and a copy of the code that plays it."""

import re
import shutil
import sys
from importlib import import_module
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from wayside.player import CODE
from wayside.policy import WEIGHTS_FILE
from wayside.policy.description import DESCRIPTION_FILE, Description
from wayside_envs.contract import Settings
from wayside_envs.errors import InputError
from wayside_flatland import FLATLAND_VERSION

PACKAGES = ("wayside", "wayside_envs", "wayside_flatland")
LIBRARIES = ("cachetools", "numba", "pydantic", "pyyaml", "safetensors")
"""Those that playing a rail policy imports. Flatland decides the version of NumPy."""

DOCKERFILE = """\
{base}

COPY submission/requirements.txt submission/
RUN {launcher}python -m pip install --no-cache-dir -r submission/requirements.txt
COPY submission/ submission/

ENV POLICY=submission.my_policy.MyPolicy
ENV OBS_BUILDER=submission.my_observation_builder.MyObservationBuilder

# One short episode compiles the simulator into the image, in a form that any processor of this kind can load.
ENV NUMBA_CPU_NAME=generic
RUN mkdir trial \\
    && {launcher}flatland-trajectory-generate-from-policy --data-dir trial --seed 1 --malfunction-interval 50 \\
    && rm -r trial
"""
PLAIN_BASE = "FROM python:3.11-slim\nWORKDIR /app\nENV PYTHONPATH=/app"
KIT_BASE = """\
# Takes the place of the starter kit's Dockerfile, which also installs the kit's own pin of flatland-rl.
FROM ghcr.io/flatland-association/flatland-baselines:v4.2.6"""
KIT_LAUNCHER = "bash entrypoint_generic.sh "
"""Enters that image's conda environment, and puts the working folder on Python's path."""

PACKAGE = '''\
"""A Wayside policy. The copy of Wayside in vendor/ goes before any that is installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "vendor"))
'''

POLICY = """\
{imports}from wayside_flatland.policy import Policy


class MyPolicy(Policy):
    def __init__(self):
        super().__init__({argument}, options={options!r})
"""

OBSERVATION_BUILDER = """\
from wayside_flatland.policy import Observation


class MyObservationBuilder(Observation):
    pass
"""


def write_submission(policy: str | Path, folder: Path, options: Settings) -> None:
    """Fill an empty folder. The policy is a baseline's name, or the Path of a policy's files."""
    submission = folder / "submission"
    for package in PACKAGES:
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(str(files(package)), submission / "vendor" / package, ignore=ignored)
    libraries, settings = [*LIBRARIES], options.model_dump(mode="json")
    if isinstance(policy, Path):
        description = Description.read(policy)
        if description.needs_torch:
            libraries.append("torch")
        if description.code:
            settings[CODE] = description.code
            _copy_own_code(description.code, {*PACKAGES, *libraries, "numpy"}, submission / "vendor")
        (submission / "policy").mkdir()
        for name in (DESCRIPTION_FILE, WEIGHTS_FILE):
            shutil.copyfile(policy / name, submission / "policy" / name)
        imports, argument = "from pathlib import Path\n\n", 'Path(__file__).parent / "policy"'
    else:
        imports, argument = "", repr(policy)
    module = POLICY.format(imports=imports, argument=argument, options=settings)
    texts = {
        "Dockerfile": DOCKERFILE.format(base=PLAIN_BASE, launcher=""),
        "starterkit.Dockerfile": DOCKERFILE.format(base=KIT_BASE, launcher=KIT_LAUNCHER),
        "submission/__init__.py": PACKAGE,
        "submission/my_policy.py": module,
        "submission/my_observation_builder.py": OBSERVATION_BUILDER,
        "submission/requirements.txt": "\n".join(_requirements(libraries)) + "\n",
        "submission/vendor/LICENSE": distribution("wayside").read_text("licenses/LICENSE") or "",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


def _copy_own_code(import_paths: list[str], present: set[str], vendor: Path) -> None:
    """The Python files of each module or package that the policy names. The user has already let it be imported."""
    names = {re.split("[.:]", path)[0] for path in import_paths}
    for name in sorted(names - present - sys.stdlib_module_names):
        module = import_module(name)
        places: list[Any] = [*getattr(module, "__path__", ())] or [getattr(module, "__file__", None)]
        if name == "__main__" or not places[0]:
            raise InputError(f"the policy runs code from {name}, which a submission cannot import; put it in a module")
        for place in map(Path, places):
            for file in place.rglob("*.py") if place.is_dir() else [place]:
                (copy := vendor / file.relative_to(place.parent)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)


def _requirements(libraries: list[str]) -> list[str]:
    """Wayside's own lower bounds. The releases that are installed here may need a newer NumPy than Flatland allows."""
    declared = {re.split(r"[^\w.-]", line)[0]: line for line in distribution("wayside").requires or ()}
    return [f"flatland-rl=={FLATLAND_VERSION}", *(declared[name] for name in libraries)]
