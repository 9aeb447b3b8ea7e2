import configparser
import shutil
import subprocess
import sys

import pytest

from tests.deploy.files import TASKS, answers, misspelt, on_loopback, seconds_in, time_to_stop
from tests.support import free_port
from tests.support.processes import ROOT

PROGRAM = "/srv/app/.venv/bin/jobyard"


def read(name):
    text = (ROOT / f"deploy/systemd/{name}.service").read_text()
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text)
    return text, unit["Service"], dict(pair.split("=") for pair in unit["Service"]["Environment"].split())


@pytest.mark.parametrize(("name", "port"), [("jobyard-worker", 9464), ("jobyard-web", 8080)])
async def test_a_unit_is_valid_and_its_command_gets_ready_and_stops_cleanly(name, port, url, spawn, tmp_path):
    text, service, environment = read(name)
    if shutil.which("systemd-analyze"):
        # It checks that the program exists, and only warns of a key that it does not know.
        (tmp_path / f"{name}.service").write_text(text.replace(PROGRAM, sys.executable))
        command = ["systemd-analyze", "verify", tmp_path / f"{name}.service"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert (done.returncode, [line for line in done.stdout.splitlines() if name in line]) == (0, [])

    (tmp_path / "tasks.py").write_text(TASKS)
    program, *arguments = service["ExecStart"].split()
    assert program == PROGRAM
    ports = {port: free_port()}
    process = spawn(*arguments, url=url, **{key: on_loopback(value, ports) for key, value in environment.items()})
    await answers(process, ports[port], "/ready")
    process.terminate()
    assert (await process.exits(), misspelt(process)) == (0, [])


def test_the_supervisor_is_left_to_stop_its_workers_and_has_time_to():
    _, service, environment = read("jobyard-worker")
    assert service["KillMode"] == "mixed"
    assert seconds_in(service["TimeoutStopSec"]) > time_to_stop(environment)
