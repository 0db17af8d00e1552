"""A job whose tasks end only once two processes have each begun one."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from compare.fares import meet


@dataclass
class Chores:
    log: Path
    worker: str
    """What a worker does with its task."""
    home: int = field(default_factory=os.getpid)

    def prepare(self):
        pass

    def run(self, task):
        is_away = os.getpid() != self.home
        if is_away and self.worker == "hangs":
            child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"])
            meet(self.log, child.pid)
            child.wait()
        meet(self.log, os.getpid())
        if is_away and self.worker == "dies":
            os._exit(1)
        if is_away:
            raise MemoryError("too much")
        return task * task
