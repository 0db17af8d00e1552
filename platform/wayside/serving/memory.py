"""Measuring the memory that an episode keeps alive."""

import contextlib
import gc
import subprocess
import sys
from collections.abc import Container, Iterable
from logging import Logger
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import psutil
from numba.core.dispatcher import Dispatcher
from numba.core.types import Type

_PROGRAM = type, ModuleType, CodeType, BuiltinFunctionType, Logger, Dispatcher, Type
"""These belong to the process, and lead to all else in it."""


def reachable(root: Any, shared: Container[int] = ()) -> dict[int, Any]:
    """The data that `root` refers to, however indirectly, by `id`. The search stops at the ids in `shared`."""
    found: dict[int, Any] = {}
    pending = [root]
    while pending:
        each = pending.pop()
        if id(each) not in found and id(each) not in shared and not isinstance(each, _PROGRAM):
            found[id(each)] = each
            pending.extend(_referents(each))
    return found


def bytes_held(root: Any, shared: Container[int] = ()) -> int:
    """Python's objects, the data of arrays, and the resident memory of child processes such as SUMO."""
    return sum(map(_own_bytes, reachable(root, shared).values()))


def _referents(each: Any) -> Iterable[Any]:
    if isinstance(each, FunctionType):
        return each.__closure__, each.__defaults__
    if isinstance(each, np.ndarray):
        return [each.base, *(each.flat if each.dtype == object else ())]
    return [each.base] if isinstance(each, np.void) else gc.get_referents(each)


def _own_bytes(each: Any) -> int:
    size = sys.getsizeof(each)
    if isinstance(each, np.ndarray) and not isinstance(each.base, np.ndarray | bytes | None):
        size += each.nbytes  # Compiled code made it, and its owner does not tell its size.
    if isinstance(each, subprocess.Popen):
        with contextlib.suppress(psutil.NoSuchProcess):
            size += psutil.Process(each.pid).memory_info().rss
    return size
