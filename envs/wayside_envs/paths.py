"""Paths as users type them."""

import os
from pathlib import Path


def user_path(text: str | Path) -> Path:
    """With `~` expanded as a shell does it. `Path.expanduser` raises for `~name` if there is no such user."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
