"""A process that a handler forks is no worker, and answers signals as any other does."""

import signal
import subprocess
import sys

import pytest

from tests.support import reaches

APP = """
import asyncio, multiprocessing, time
from jobyard import Worker, job

def hang(began):
    began.set()
    time.sleep(600)

@job("fork")
def fork(ctx):
    forking = multiprocessing.get_context("fork")
    began = forking.Event()
    process = forking.Process(target=hang, args=[began])
    process.start()
    began.wait()
    process.terminate()
    process.join(10)
    process.kill()
    return process.exitcode

worker = Worker(jobs=[fork])

if __name__ == "__main__":
    asyncio.run(worker.run(once=True))
"""


@pytest.mark.parametrize(
    "command", [["app.py"], ["-m", "jobyard", "worker", "app:worker", "--once", "--metrics-port=0"]]
)
async def test_a_forked_process_can_be_terminated(url, yard, sql, tmp_path, monkeypatch, command):
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
    sent = await sql.fetchval("SELECT jobyard.enqueue('fork')")
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True, timeout=60)
    assert (await reaches(yard, sent, "completed")).result == -signal.SIGTERM
