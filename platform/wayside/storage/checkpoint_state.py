"""A checkpoint's files: arrays in safetensors and the rest in JSON, so that opening one runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from wayside.storage.versioned import expecting, read_versioned
from wayside_envs.errors import InputError

FORMAT = 2
STATE_FILE, ARRAYS_FILE = "checkpoint.json", "checkpoint.safetensors"


def write_state(folder: Path, state: dict[str, Any]) -> None:
    """`state` is what JSON can hold, with NumPy arrays anywhere in it."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.array(array, order="C")
        return {"$array": name}

    text = json.dumps(state, default=set_aside)
    content = safetensors.numpy.save(arrays)
    (folder / ARRAYS_FILE).write_bytes(content)
    plain = json.loads(text)
    checksums = {"arrays_sha256": hashlib.sha256(content).hexdigest(), "state_sha256": _checksum(plain)}
    stored = {"format": FORMAT, **checksums, "state": plain}
    (folder / STATE_FILE).write_text(json.dumps(stored, indent=1))


def read_state(folder: Path) -> dict[str, Any]:
    file, kind = folder / STATE_FILE, "a checkpoint"
    stored = read_versioned(file, kind, FORMAT)
    try:
        content = (folder / ARRAYS_FILE).read_bytes()
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    with expecting(file, kind):
        if _checksum(stored["state"]) != stored["state_sha256"]:
            raise InputError(f"{file}: damaged; its content does not match its checksum")
        if hashlib.sha256(content).hexdigest() != stored["arrays_sha256"]:
            raise InputError(f"{folder / ARRAYS_FILE}: damaged; its checksum is not the one in {STATE_FILE}")
        arrays = safetensors.numpy.load(content)
        text = json.dumps(stored["state"])
        return json.loads(text, object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item)


def _checksum(state: Any) -> str:
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()
