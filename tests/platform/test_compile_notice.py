import os
import subprocess
import sys
from pathlib import Path

DOMAIN = """
import numba
from relay_domain import RELAY

@numba.njit(cache=True)
def double(value):
    return 2 * value

class Doubling(type(RELAY)):
    def simulator(self, *arguments):
        double(1), double(0.5)
        return super().simulator(*arguments)

DOUBLING = Doubling()
"""


def test_only_the_first_run_says_that_it_compiles_and_not_on_standard_output(tmp_path):
    (tmp_path / "doubling.py").write_text(DOMAIN)
    # A file in the folder's place closes it even to root, so the cache has to go to the user's own.
    (tmp_path / "__pycache__").touch()
    variables = {"PYTHONPATH": str(Path(__file__).parent), "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    variables = os.environ | variables | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-m", "wayside", "evaluate", "relay/random", "relay/pair", "--domain=doubling:DOUBLING"]
    first, second = (
        subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stderr == "Compiling the simulator, which can take a minute. Later runs reuse the result.\n"
    assert (second.stderr, second.stdout) == ("", first.stdout)
