"""The main loop of a SUMO process: it answers calls from its standard input until that closes."""

import os
import pickle
import re
import shutil
import sys
from contextlib import suppress

from wayside_envs.errors import InputError

PACKAGES = {
    "libGL": "libgl1",
    "libexpat": "libexpat1",
    "libX11": "libx11-6",
    "libXext": "libxext6",
    "libXrender": "libxrender1",
    "libatomic": "libatomic1",
}
"""On Debian and Ubuntu: the packages of the system libraries that libsumo may need."""


def explain(error: ImportError) -> str:
    if not (missing := re.search(r"(lib\w+)\.so[.\d]*(?=: cannot open)", str(error))):
        return f"libsumo cannot be loaded: {error}"
    package = PACKAGES.get(missing[1])
    advice = f"on Debian or Ubuntu, run: apt-get install {package}" if package else "install the package that has it"
    return f"SUMO needs the system library {missing[0]}; {advice}"


def serve(folder: str) -> None:
    # SUMO prints, even while it is imported, so the replies need a stream of their own.
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    os.chdir(folder)
    try:
        import libsumo
    except ImportError as error:
        print(f"Error: {explain(error)}", file=sys.stderr, flush=True)
        replies.write(pickle.dumps(InputError(explain(error))))
        sys.stdin.buffer.read()
        return

    from wayside_envs.signals.sumo.simulation import Simulation

    simulation = Simulation()
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = getattr(simulation, method)(*arguments)
            except (libsumo.TraCIException, libsumo.FatalTraCIError, InputError) as error:
                replies.write(pickle.dumps(InputError(str(error))))
                pickle.load(sys.stdin.buffer)
            else:
                replies.write(pickle.dumps(result))
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    serve(sys.argv[1])
