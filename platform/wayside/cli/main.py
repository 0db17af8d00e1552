"""The `wayside` command. Each subcommand imports what it needs only once its arguments are known to be good."""

import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence

import typer

from wayside.cli import judging, overview, serving, training
from wayside.cli.messages import in_flags, warn
from wayside.cli.parameters import ListOptionsCommand
from wayside_envs.errors import InputError, RunError

FAILED = 2
COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "submit": training.submit,
    "fetch": training.fetch,
    "sweep": training.sweep,
    "evaluate": judging.evaluate,
    "compare": judging.compare,
    "report": judging.report,
    "serve": serving.serve,
    "agent": serving.agent,
    "replay": judging.replay,
    "export": judging.export,
    "bench": overview.bench,
    "list": overview.list_names,
}

# Rich would double the time that the help takes.
app = typer.Typer(
    rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
for _name, _function in COMMANDS.items():
    app.command(_name, cls=ListOptionsCommand)(_function)
app.command("send-run", hidden=True)(training.send_run)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from wayside import __version__

        print(__version__)
        raise typer.Exit


@app.callback()
def _wayside(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Multi-agent reinforcement learning for transport."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    # Python would otherwise spend 0.3 seconds at its exit looking for garbage among the objects of our imports.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        typer.main.get_command(app).main(argv, prog_name="wayside")
    except SystemExit as ending:
        if isinstance(ending.code, int):
            return ending.code
        raise
    except (InputError, RunError) as error:
        for line in (in_flags(error), *getattr(error, "__notes__", ())):
            warn(f"wayside: {line}")
    except OSError as error:
        # Even asking whether a path exists can fail: in a folder that is closed to the user, or with too long a name.
        if error.filename is None:
            raise
        warn(f"wayside: {error.filename}: {error.strerror}")
    return FAILED
