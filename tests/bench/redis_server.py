"""A private Redis for Celery. It keeps nothing on disk, which is its fastest."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.processes import ROOT


def drain_on_redis(count, pool, track):
    program = shutil.which("redis-server", path=f"{os.environ['PATH']}:{ROOT / '.tools'}")
    assert program, "redis-server is not installed. Run: scripts/setup bench"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        socket = Path(folder) / "redis.sock"
        command = [program, "--port", "0", "--unixsocket", socket, "--save", "", "--appendonly", "no"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, "redis-server did not start"
                    time.sleep(0.01)
                track.step(
                    "celery", "fill", url=(url := f"redis+socket://{socket}"), count=(count := track.scaled(count))
                )
                findings = track.timed("celery", "drain", url=url, count=count, pool=pool)
            finally:
                server.kill()
    del findings["µs PostgreSQL"]
    return findings
