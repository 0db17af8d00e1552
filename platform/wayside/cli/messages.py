"""Single lines for the user, in the command line's own terms."""

import shlex
import sys

from wayside.judging.advice import AdviceError, as_assignment


def say(line: str) -> None:
    from wayside.cli.terminal import printable

    print(printable(line), flush=True)


def warn(line: str) -> None:
    from wayside.cli.terminal import printable

    print(printable(line), file=sys.stderr)


def in_flags(error: Exception) -> str:
    """The message, with any arguments that it advises as flags."""
    if not isinstance(error, AdviceError):
        return str(error)
    words = [error.args[0]]
    for name, value in error.arguments.items():
        if name == "options":
            words += [f"--option {as_assignment(*option)}" for option in value.items()]
        else:
            words += [f"--{name.replace('_', '-')} {shlex.quote(str(value))}"]
    return " ".join(words)
