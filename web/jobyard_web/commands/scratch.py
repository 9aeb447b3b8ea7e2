"""A temporary folder for a cluster, removed even if its owner is killed.

The removal is done by this file run as a script, with the standard library alone.
"""

import fcntl
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Stop the cluster inside the block: leaving it waits until PostgreSQL has ended and the folder is gone."""
    folder = tempfile.mkdtemp(prefix="jobyard-demo-")
    command = [sys.executable, "-I", "-S", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield Path(folder)


def _sweep(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to every process at once.
    sys.stdin.read()  # The pipe closes when the owner leaves the block, or dies.
    # Each of the cluster's processes holds this lock, and may write files for as long as it does.
    with suppress(FileNotFoundError), (folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep(Path(sys.argv[1]))
