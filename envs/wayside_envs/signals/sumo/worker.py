"""The main loop of a SUMO process: it answers calls from its standard input until that closes."""

import os
import pickle
import shutil
import sys
from contextlib import suppress

from wayside_envs.errors import InputError


def serve(folder: str) -> None:
    # SUMO prints, even while it is imported, so the replies need a stream of their own.
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    os.chdir(folder)
    import libsumo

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
