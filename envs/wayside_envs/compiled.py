"""How kernels are compiled."""

import functools
import hashlib
import inspect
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
    # Numba checks only the function's own file, so a changed kernel beside it would leave the cache stale.
    function.__qualname__ += "_" + _fingerprint(Path(inspect.getfile(function)).parent)
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


@functools.cache
def _fingerprint(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"wayside_envs.compiled" in source)).hexdigest()[:8]
