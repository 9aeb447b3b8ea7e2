"""Real `prometheus` and `promtool` programs: those that `make test` unpacks, or else those on the PATH."""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress

import httpx

from tests.support import eventually, free_port
from tests.support.http_client import http_client
from tests.support.processes import ROOT


def _program(name):
    found = shutil.which(name, path=f"{ROOT}/.tools/prometheus/usr/bin:{os.environ['PATH']}")
    assert found, f"{name} is not installed. Run: scripts/setup test"
    return found


def promtool(*arguments, stdin=""):
    """What it printed. Fails the test, with that text, unless promtool is content."""
    done = subprocess.run([_program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Prometheus:
    def __init__(self, http):
        self._http = http
        self.port = http.base_url.port

    async def ask(self, path, **parameters):
        """The `data` of an answer from the HTTP API."""
        answer = await self._http.get(f"/api/v1/{path}", params=parameters)
        assert answer.status_code == 200, f"{answer.text} {parameters}"
        return answer.json()["data"]

    async def query(self, expression):
        return (await self.ask("query", query=expression))["result"]


@asynccontextmanager
async def prometheus(folder, *flags):
    """A server on loopback that keeps its data in the folder. The flags name its configuration."""
    address = f"127.0.0.1:{free_port()}"
    command = [_program("prometheus"), f"--web.listen-address={address}", f"--storage.tsdb.path={folder}/tsdb", *flags]
    log = folder / "prometheus.log"
    async with http_client(base_url=f"http://{address}") as http:
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

            async def ready():
                assert process.poll() is None, log.read_text()
                with suppress(httpx.TransportError):
                    return (await http.get("/-/ready")).is_success

            try:
                await eventually(ready, 60)
                yield Prometheus(http)
            finally:
                process.kill()
