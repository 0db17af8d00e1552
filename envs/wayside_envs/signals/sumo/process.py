"""A SUMO process as its parent sees it. libsumo holds one simulation at a time, so each has a process of its own."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from wayside_envs.errors import InputError
from wayside_envs.signals.sumo.files import Inputs

WORKER = "wayside_envs.signals.sumo.worker"
LOG = "sumo.log"


class SumoProcess:
    """It works on copies in a temporary folder, talks over two pipes, and ends when they close."""

    def __init__(self, inputs: Inputs, seed: int) -> None:
        if not (find_spec("libsumo") and find_spec("sumolib")):
            raise InputError(f"{inputs.path}: needs SUMO; install Wayside with its extra `sumo`: pip install '.[sumo]'")
        self._inputs = inputs
        self._folder = Path(tempfile.mkdtemp(prefix="wayside-sumo-"))
        files: dict[str, list[str]] = {}
        for number, file in enumerate(inputs.files):
            (self._folder / _copy_name(number)).write_bytes(file.xml)
            files.setdefault(file.option, []).append(_copy_name(number))
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        with (self._folder / LOG).open("wb") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", WORKER, str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent, which may want to finish a checkpoint first.
            )
        self.close = weakref.finalize(self, _end, self._child, self._folder)
        self._unanswered = 0
        self.send("load", inputs.options, files, seed)

    def send(self, method: str, *arguments: Any) -> None:
        """Have it call a method of its `Simulation`. It works on that while the caller goes on."""
        requests = cast(IO[bytes], self._child.stdin)
        self._unanswered += 1
        with suppress(BrokenPipeError):
            pickle.dump((method, arguments), requests)
            requests.flush()

    def receive(self) -> Any:
        """The result of the last call. Raises InputError if SUMO refused any."""
        while self._unanswered:
            self._unanswered -= 1
            try:
                result = pickle.load(cast(IO[bytes], self._child.stdout))
            except (EOFError, pickle.UnpicklingError):
                last_words = " ".join(self.log().splitlines()[-1:])
                raise self.error(f"SUMO ended with status {self._child.wait()}. {last_words}") from None
            if isinstance(result, InputError):
                raise self.error(" ".join(re.findall(r"^Error: (.*)", self.log(), re.MULTILINE)[:1]) or str(result))
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def log(self) -> str:
        return (self._folder / LOG).read_text("utf-8", "replace")

    def error(self, cause: str) -> InputError:
        """Also ends the process. SUMO seldom names a file, so we look for the one that holds what it quotes."""
        self.close()
        files = self._inputs.files
        for number, file in enumerate(files):
            cause = cause.replace(_copy_name(number), file.path.name)
        quoted = [name.encode() for name in re.findall(r"'([^']+)'", cause)]
        holders = [file.path for file in reversed(files) if quoted and _holds(file.xml, quoted)]
        return InputError(f"{[*holders, self._inputs.path][0]}: {' '.join(cause.split())}")


def _copy_name(number: int) -> str:
    return f"input-{number}.xml"


def _holds(xml: bytes, names: list[bytes]) -> bool:
    return any(b'id="%b"' % name in xml for name in names)


def _end(child: subprocess.Popen[bytes], folder: Path) -> None:
    child.kill()
    with suppress(BrokenPipeError), child:
        pass
    shutil.rmtree(folder, ignore_errors=True)
