"""`wayside train`, `submit`, `fetch` and `sweep`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import wayside
from wayside.cli.parameters import complete_config, file_option
from wayside_envs.errors import InputError

Config = Annotated[
    str, Argument(metavar="CONFIG", help="A YAML file, or the name of a shipped one.", autocompletion=complete_config)
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="key=value", help="Changes to the config, such as stop.minutes=10.")
]
Out = Annotated[
    str | None, file_option("A path or a storage URI. By default, a new folder under runs/.", metavar="DIR")
]
Resume = Annotated[bool, Option("--resume", help="Go on with what is in --out, from its latest checkpoints.")]
Address = Annotated[str, Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265.")]
Into = Annotated[
    str | None, file_option("The folder on this machine for the copy of the run. By default, runs/JOB.", metavar="DIR")
]


def train(config: Config, overrides: Overrides = None, out: Out = None, resume: Resume = False) -> None:
    """Train a policy from a config."""
    from wayside.cli.progress import print_outcome

    print_outcome(wayside.train(config, overrides or (), out=out, resume=resume, progress=True))


def submit(
    config: Config,
    address: Address,
    overrides: Overrides = None,
    out: Annotated[
        str | None,
        file_option("A path on the head node, or a storage URI. By default, under ~/wayside-results.", metavar="DIR"),
    ] = None,
    resume: Resume = False,
    into: Into = None,
) -> None:
    """Train or sweep on a Ray cluster, as a job, and fetch the run."""
    from wayside.cluster.bundle import pack
    from wayside.cluster.submit import run_job
    from wayside.storage.paths import refuse_secret

    if resume and not out:
        raise InputError("--resume needs --out, to name the folder on the cluster")
    refuse_secret(out or "")
    flags = ([f"--out={out}"] if out else []) + (["--resume"] if resume else [])
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "job.zip"
        command = pack(config, overrides or [], archive)
        raise Exit(run_job(address, Path(config).stem, [*command, *flags], archive, into))


def fetch(
    job: Annotated[str, Argument(metavar="JOB", help="The id that `wayside submit` or `ray job submit` printed.")],
    address: Address,
    into: Into = None,
    follow: Annotated[bool, Option("--follow", help="Keep the copy up to date until the job ends.")] = False,
) -> None:
    """Copy a job's run or sweep to this machine, also while it runs."""
    from wayside.cluster.submit import fetch_job

    fetch_job(address, job, into, follow)


def send_run() -> None:
    """What `fetch` runs on the head."""
    from wayside.cluster import fetch

    fetch.send_run()


def sweep(config: Config, overrides: Overrides = None, out: Out = None, resume: Resume = False) -> None:
    """Train many variants of a config, and rank them."""
    from wayside.sweep.config import Sweep

    checked = Sweep(config, overrides or [])
    from wayside.cli.progress import open_display
    from wayside.cli.ranking import print_ranking
    from wayside.sweep.run import run_sweep

    with open_display() as display:
        outcome = run_sweep(checked, out, resume, display)
    print_ranking(outcome)
