"""Runs commands in one process of the installed package, so that the imports and Ray's start are paid for once.

Each line of the input is a folder and the arguments, and is answered by a line with the status and the output.
"""

import io
import json
import os
import sys
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout

from wayside.cli.main import main
from wayside.launcher import ray_session

if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with ray_session(2):
        for line in sys.stdin:
            (folder, arguments), output = json.loads(line), io.StringIO()
            with chdir(folder), redirect_stdout(output), redirect_stderr(output):
                try:
                    status = main(arguments)
                except SystemExit as end:
                    status = end.code
                except Exception:
                    status = 1
                    traceback.print_exc()
            print(json.dumps([status, output.getvalue()]), file=answers, flush=True)
