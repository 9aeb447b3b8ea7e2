"""jobyard's commands as real processes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support import eventually

ROOT = Path(__file__).parents[2]


class Process(subprocess.Popen):
    """`jobyard ARGUMENTS` in a process group of its own. `output` is what it has printed so far."""

    def __init__(self, arguments, log, env, cwd):
        self.log = log
        with log.open("wb") as output:
            super().__init__(
                [sys.executable, "-m", "jobyard", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"} | env,
                cwd=cwd,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    async def says(self, text):
        await eventually(lambda: text in self.output or self.poll() is not None, 60)
        assert text in self.output

    async def exits(self):
        await eventually(lambda: self.poll() is not None, 60)
        return self.returncode

    def end(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def alive(*pids):
    """Those of the processes that are running."""
    listing = subprocess.run(["ps", "-o", "pid=,stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
    return [int(pid) for pid, state in map(str.split, listing.stdout.splitlines()) if not state.startswith("Z")]
