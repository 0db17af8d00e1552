"""Pickles as plain data, read and written without importing or calling anything that they name.

`pickle.Unpickler` will not do, even with `find_class` restricted: a few bytes can make it allocate gigabytes for its
memo, or hash a nested tuple for ever. So `pickletools` splits the stream, and the instructions are followed here.
"""

import pickle
import pickletools
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.files.values import shown

MAX_VALUES = 10_000_000
MAX_DEPTH = 50
MAX_NAME = 200
MAX_REPEATS = 20
"""A pickle can refer to a value many times. Written out, it may hold this many values for each instruction."""

_ALLOWED = re.compile(
    r"flatland\.[\w.]+|fractions\.Fraction|builtins\.(set|frozenset|getattr|list|dict|int)"
    r"|collections\.(OrderedDict|defaultdict)"
    r"|numpy\.random\.[\w.]+|random\.Random|gym(nasium)?\.utils\.seeding\.[\w.]+"
    r"|numpy\.(dtype|ndarray|_?core\.(multiarray\.(scalar|_reconstruct)|numeric\._frombuffer))"
)
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("SHORT_BINUNICODE", "BINUNICODE", "SHORT_BINBYTES", "BINBYTES", "BYTEARRAY8"),
}
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, DeprecationWarning
_ENUM_MEMBERS = {"NORTH": 0, "EAST": 1, "SOUTH": 2, "WEST": 3, "WAITING": 0}


@dataclass
class Instance:
    """Stands for an object: the name of its class, the arguments to make it, and the state to give it."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None


_NESTING = frozenset((list, tuple, dict, Instance))


def decode(data: bytes) -> Any:
    """What a pickle holds. Sets become lists, enums their values, and keys other than names their position."""
    if data[:1] != pickle.PROTO or data[1:2] not in (b"\3", b"\4", b"\5"):
        raise InputError("not a pickle of protocol 3 to 5, which is what Flatland writes")
    machine = _Machine()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data), 1):
            if count > MAX_VALUES:
                raise InputError(f"the pickle holds more than {MAX_VALUES} values, which is the limit")
            if opcode.name in _LITERALS:
                machine.stack.append(argument)
            else:
                machine.follow(opcode.name, argument)
        return _Expansion(min(MAX_VALUES, MAX_REPEATS * count)).of(machine.stack.pop(), 0)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError("the pickle is damaged or cut short") from None


def lacks_a_word(data: bytes, *words: str) -> bool:
    """Whether this is a whole pickle, of any protocol and content, where one of the words starts no text."""
    missing = set(words)
    try:
        for _, argument, _ in pickletools.genops(data):
            if isinstance(argument, str):
                missing = {word for word in missing if not argument.startswith(word)}
    except _DAMAGE:
        return False
    return bool(missing)


class _Machine:
    """The stack machine that pickles are written for, with only the instructions that build data."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.below: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def follow(self, instruction: str, argument: Any) -> None:
        stack = self.stack
        match instruction:
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self.memo[argument])
            case "MARK":
                self.below.append(stack)
                self.stack = []
            case "NEWTRUE" | "NEWFALSE":
                stack.append(instruction == "NEWTRUE")
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_TUPLE":
                stack.append(())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._take(int(instruction[-1]))))
            case "TUPLE" | "FROZENSET":
                values = self._since_mark()
                self.stack.append(tuple(values))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self._take(1) if instruction == "APPEND" else self._since_mark()
                self.stack[-1].extend(values)
            case "SETITEM" | "SETITEMS":
                values = self._take(2) if instruction == "SETITEM" else self._since_mark()
                for key, value in zip(values[::2], values[1::2], strict=True):
                    is_name = isinstance(key, str) and len(key) <= MAX_NAME
                    dict.update(self.stack[-1], {key if is_name else len(self.stack[-1]): value})
            case "GLOBAL" | "STACK_GLOBAL":
                name = ".".join(argument.split(" ") if instruction == "GLOBAL" else self._take(2))
                if len(name) > MAX_NAME or not _ALLOWED.fullmatch(name):
                    raise InputError(f"the pickle refers to {shown(name)}, which is no part of a Flatland scenario")
                stack.append(Instance(name))
            case "REDUCE" | "NEWOBJ":
                maker, args = self._take(2)
                ordered = maker.name.endswith((".OrderedDict", ".defaultdict", ".OrderedSet"))
                stack.append({} if ordered else Instance(maker.name, args))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise InputError(f"the pickle is damaged or not Flatland's: it has the instruction {instruction}")

    def _take(self, count: int) -> list[Any]:
        values = self.stack[-count:]
        if len(values) < count:
            raise IndexError
        del self.stack[-count:]
        return values

    def _since_mark(self) -> list[Any]:
        values, self.stack = self.stack, self.below.pop()
        return values


class _Expansion:
    """Copies the data into a tree of bounded size and depth, so that whatever reads it next is bounded too."""

    def __init__(self, limit: int) -> None:
        self.remaining = limit
        self._simple: dict[int, Any] = {}
        """By id, the instances that stood for a number, an array or its type. A file repeats those very often."""

    def of(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind not in _NESTING:
            return value
        self.remaining -= 2 if kind is Instance else len(value)
        if self.remaining < 0:
            raise InputError("the pickle repeats its own parts far more than any scenario does")
        if depth > MAX_DEPTH:
            raise InputError(f"the pickle refers to itself, or nests more than {MAX_DEPTH} deep")
        if kind is Instance:
            return self._simple[id(value)] if id(value) in self._simple else self._of_instance(value, depth + 1)
        if _NESTING.isdisjoint(map(type, value.values() if kind is dict else value)):
            return value
        if kind is dict:
            return {key: self.of(part, depth + 1) for key, part in value.items()}
        return kind([self.of(part, depth + 1) for part in value])

    def _of_instance(self, instance: Instance, depth: int) -> Any:
        if type(instance.args) is not tuple:
            raise TypeError
        plain = _plain(Instance(instance.name, self.of(instance.args, depth), self.of(instance.state, depth)))
        if type(plain) not in _NESTING:
            self._simple[id(instance)] = plain
        return plain


def _plain(instance: Instance) -> Any:
    """The number, array or list that an instance stands for, if any."""
    match instance.name.rpartition(".")[2], instance.args, instance.state:
        case "scalar", (dtype, data), None:
            array = _array(data, dtype, (), "C")
            return array if isinstance(array, Instance) else array[()]
        case "dtype", (str(code), *_), (_, str("<" | ">" | "|") as byte_order, *_):
            return np.dtype(byte_order + code) if re.fullmatch("b1|[iu][1248]|f[248]", code) else instance
        case "Fraction", (int(numerator), int(denominator)), None:
            return Fraction(numerator, denominator)
        case "Fraction", (str(written),), None if re.fullmatch(r"-?\d{1,40}(/\d{1,40})?", written):
            return Fraction(written)
        case "Grid4TransitionsEnum" | "TrainState", (int(value),), _:
            return value
        case "getattr", (Instance(), str(member)), None:  # enums, as some releases of Python 3.11 save them
            return _ENUM_MEMBERS.get(member, instance)
        case "set" | "frozenset", (list(members),), None:
            return members
        case "_reconstruct", _, (_, shape, dtype, bool(fortran), data):
            return _array(data, dtype, shape, "F" if fortran else "C")
        case "_frombuffer", (data, dtype, shape, order), None:
            return _array(data, dtype, shape, order)
    return instance


def _array(data: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray | Instance:
    """A view of numbers that the file itself holds. Arrays of anything else stay stand-ins."""
    if isinstance(dtype, np.dtype) and isinstance(data, bytes | bytearray):
        return np.frombuffer(data, dtype).reshape(shape, order=order)
    return Instance("numpy.ndarray")


def encode(value: Any) -> bytes:
    """A pickle in which each Instance is an object of the class that it names."""
    return pickle.PROTO + b"\3" + _instructions(value) + pickle.STOP


def _instructions(value: Any) -> bytes:
    if isinstance(value, Instance):
        module, _, name = value.name.rpartition(".")
        made = pickle.GLOBAL + f"{module}\n{name}\n".encode() + _instructions(value.args)
        if value.state is None:
            return made + pickle.REDUCE
        return made + pickle.NEWOBJ + _instructions(value.state) + pickle.BUILD
    if isinstance(value, dict):
        pairs = b"".join(_instructions(part) for pair in value.items() for part in pair)
        return pickle.EMPTY_DICT + pickle.MARK + pairs + pickle.SETITEMS
    if isinstance(value, list | tuple) and not all(type(part) is int for part in value):
        parts = pickle.MARK + b"".join(map(_instructions, value))
        return parts + pickle.TUPLE if isinstance(value, tuple) else pickle.EMPTY_LIST + parts + pickle.APPENDS
    # Protocol 3 has no frames and numbers its memo outright, so the body of one pickle can stand inside another.
    return pickle.dumps(value, 3)[2:-1]
