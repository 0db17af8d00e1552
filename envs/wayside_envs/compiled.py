"""How kernels are compiled."""

import functools
import hashlib
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Kernels read and write its fields as attributes."""

# Reference counting on every array argument would cost more than most kernels do.
_INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate or return arrays."""
    return cast(Function, numba.njit(**_INNER)(function))


def inline(function: Function) -> Function:
    """Like `kernel`, for a function so small or so hot that the call would dominate."""
    return cast(Function, numba.njit(forceinline=True, **_INNER)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    # Numba checks only the function's own file, so a change in a kernel that it calls would leave the cache stale.
    function.__qualname__ += "_" + fingerprint(function.__module__)
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:  # Neither the module's folder nor the user's cache folder can be written.
        return cast(Function, numba.njit(error_model="numpy")(function))


@functools.cache
def fingerprint(module: str) -> str:
    """A hash of a module's source and of all that it imports from its own package."""
    if not (file := getattr(sys.modules[module], "__file__", None)):
        return secrets.token_hex(4)  # A notebook's cell can change without notice, so nothing cached for it is reused.
    source = Path(file).read_bytes()
    imported = re.findall(rb"^from (%b\.\S+) import" % module.partition(".")[0].encode(), source, re.MULTILINE)
    return hashlib.sha256(source + "".join(fingerprint(name.decode()) for name in imported).encode()).hexdigest()[:8]
