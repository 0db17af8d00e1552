"""Bad input that further arguments would mend. Python and the command line each spell those in their own way."""

import json
import shlex
from typing import Any

from wayside_envs.errors import InputError


class AdviceError(InputError):
    """Its message goes on with the arguments, such as `options={'tax': 10}`."""

    def __init__(self, message: str, **arguments: Any) -> None:
        super().__init__(message)
        self.arguments = arguments

    def __str__(self) -> str:
        return f"{self.args[0]} {', '.join(f'{name}={value!r}' for name, value in self.arguments.items())}"


def as_assignment(key: str, value: Any) -> str:
    """An option as `key=value`, quoted for a shell."""
    return shlex.quote(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
